"""The run folder: manifest, journal and trajectories."""
