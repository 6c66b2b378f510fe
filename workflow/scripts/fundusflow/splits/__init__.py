"""Decide which images each fit is trained on and tested on, and which are held out."""
