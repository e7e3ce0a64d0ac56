"""The machine with a hidden mechanism: its rules, its solver and its simulated agents."""
