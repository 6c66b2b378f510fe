"""The Mamdani system and its rule files."""
