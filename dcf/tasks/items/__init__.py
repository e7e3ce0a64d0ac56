"""A user's own items: their file, how answers are read, and the scorers."""
