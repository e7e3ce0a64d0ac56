"""The schedule, the runner and the run folder."""
