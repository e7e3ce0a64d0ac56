"""One episode: prompts, decisions, aids and the loop. No I/O, and no way to the solver."""
