"""Speed, memory and accuracy beside peers, in the same run: `make bench ONLY=NAME`."""
