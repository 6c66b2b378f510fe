"""Utilities that every other package uses: errors, settings, files, threads and processes."""
