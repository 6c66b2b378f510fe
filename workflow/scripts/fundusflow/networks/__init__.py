"""Backbones: their weights, runtimes and features."""
