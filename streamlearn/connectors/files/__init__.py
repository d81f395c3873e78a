"""Files, globs and the standard streams."""
