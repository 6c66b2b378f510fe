"""One module per format.

Each has `read_entries(tree, dataset, required)`, which yields an `Entry` per label, and `CREDIT`,
the line that goes under its photographs (None for a format that holds private data).
"""
