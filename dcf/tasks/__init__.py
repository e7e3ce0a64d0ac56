"""What is played and scored: the machine, or a file of items."""
