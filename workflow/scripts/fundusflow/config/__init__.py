"""The user's config, checked and completed from recipes."""
