"""Metrics, baselines, the choice of champion, and drift."""
