"""Built-in sources, sinks and formats. They register through the public hooks."""
