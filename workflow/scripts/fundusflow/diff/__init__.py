"""Compare two studies, or two runs of one study."""
