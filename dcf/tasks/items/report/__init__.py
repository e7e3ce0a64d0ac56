"""What reports say of a run on items."""
