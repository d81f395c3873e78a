"""Writes columns as lines of JSON or CSV."""
