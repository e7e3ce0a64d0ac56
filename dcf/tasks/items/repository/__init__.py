"""`dcf init --repo`: a study whose tasks are a repository's own commits."""
