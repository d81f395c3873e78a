"""The built-in formats. They register through the public hooks."""
