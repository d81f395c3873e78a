"""Tasks, scorecards, baselines, the champion and drift."""
