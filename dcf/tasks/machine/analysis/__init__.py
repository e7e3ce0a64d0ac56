"""What the solver adds to the analysis of a run on the machine."""
