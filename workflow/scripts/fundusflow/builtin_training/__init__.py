"""The fit of the `builtin` model on three public datasets, and its test on left-out cameras."""
