"""Results as other harnesses write them, a file for each harness."""
