"""Verify a finished study: its checksums, its folds, its tables and its original data."""
