"""The host's side of a transform: calling it, and putting its columns among the features."""
