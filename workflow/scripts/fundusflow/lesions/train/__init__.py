"""Train the lesion detector on IDRiD."""
