"""The loop, the label join and checkpoints. Knows the contracts, and no connector."""
