"""Whatever answers a request: litellm, a simulated agent, or a Python callable."""
