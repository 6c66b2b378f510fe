"""Decode, crop, filter and augment photographs, and store the results in shard archives."""
