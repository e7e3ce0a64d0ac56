"""Stored runs at work: replaying, reusing, resuming, verifying and repairing them."""
