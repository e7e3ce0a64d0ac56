"""Intervals, tests and power on plain arrays. Nothing here knows where they came from."""
