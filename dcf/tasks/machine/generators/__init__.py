"""Environments from a seed. Their draws are part of the protocol's format."""
