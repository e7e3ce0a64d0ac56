"""Paired results from elsewhere: CSV, JSON Lines and Inspect AI logs."""
