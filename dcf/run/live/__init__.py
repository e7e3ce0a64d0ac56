"""A run that is under way: its episodes, its calls and its agents."""
