"""A user's own items: their file, and how they are played."""
