"""The folder in which an agent works, and the check that scores what it left there."""
