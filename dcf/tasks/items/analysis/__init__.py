"""What a run on items adds to the analysis."""
