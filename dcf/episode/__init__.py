"""One episode: the seams, the driver, a stage's context, and reading a reply."""
