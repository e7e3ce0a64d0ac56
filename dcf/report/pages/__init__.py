"""What is said of a study: pages, sentences and rows, as values in no format."""
