"""What is settled, checked and forecast before the first call."""
