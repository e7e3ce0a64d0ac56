"""Protocol files: their schema, loading and hash."""
