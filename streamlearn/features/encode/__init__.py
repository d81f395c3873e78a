"""Typed values as the `raw`, `numeric` and `binary` inputs of learners."""
