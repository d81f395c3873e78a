"""The host's side of a learner: calling it, checking its answers and saving it."""
