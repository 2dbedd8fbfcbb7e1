"""What the protocols that clients speak beside chat completions have in common."""
