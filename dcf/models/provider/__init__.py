"""Real models, through litellm. Nothing else imports litellm, which takes seconds to load."""
