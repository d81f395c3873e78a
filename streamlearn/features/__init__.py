"""From parsed records to what a learner is given."""
