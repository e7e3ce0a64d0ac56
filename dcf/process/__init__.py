"""Running a command of the user's, which is an agent or a check."""
