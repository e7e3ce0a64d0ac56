"""The built-in stages. Each uses only what a user's own stage can."""
