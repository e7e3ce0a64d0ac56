"""The benchmark as a task of other harnesses."""
