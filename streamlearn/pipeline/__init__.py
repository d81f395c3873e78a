"""The stages in order: read, schedule, derive, encode, learn, score, output."""
