"""Finds plugins, checks a config against their options, and builds its components."""
