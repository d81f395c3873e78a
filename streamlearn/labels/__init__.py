"""When each event is learned: at once, after a delay, or when its label arrives."""
