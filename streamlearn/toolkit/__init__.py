"""Parts that the host uses itself, and offers to plugins."""
