"""Expressions in Python's syntax, checked against an allow-list and computed a column at a time."""
