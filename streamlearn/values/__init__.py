"""What a value means: missing, a number, a date or a code. Stages and commands share it."""
