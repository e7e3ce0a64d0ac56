"""What reports say of a run on the machine."""
