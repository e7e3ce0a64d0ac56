"""Scores, intervals, diagnostics and power: data in, data out."""
