"""The one place that knows numba."""
