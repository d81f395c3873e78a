"""Small helpers for text that people type and read."""
