"""Classifiers on features, ending in the predictions table."""
