"""A run or a file of results in, typed results out. Start at `study.py`."""
