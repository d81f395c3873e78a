"""The loop that feeds a pipeline and commits its work, with its threads and status."""
