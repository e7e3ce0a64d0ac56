"""The machine, its hidden mechanisms, and the exact solver."""
