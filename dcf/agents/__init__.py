"""A user's own agent: a command, whose model calls go through an endpoint of dcf's."""
