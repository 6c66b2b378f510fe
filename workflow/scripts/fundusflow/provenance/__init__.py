"""Record how each study was made, and keep a history of its runs."""
