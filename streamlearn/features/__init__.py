"""Column types, label mapping, and the three inputs that a learner can ask for."""
