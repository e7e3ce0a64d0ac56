"""Paired results from elsewhere: CSV, JSON, Inspect AI, lm-evaluation-harness and dcf's exports."""
