"""The built-in sources and sinks. They register through the public hooks."""
