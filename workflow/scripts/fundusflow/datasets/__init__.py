"""From a dataset as it arrives to one manifest."""
