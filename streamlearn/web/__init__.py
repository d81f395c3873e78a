"""Health checks, Prometheus, predictions over HTTP, and the dashboard."""
