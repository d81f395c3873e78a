"""Column types and classes, and the reading of values by them."""
