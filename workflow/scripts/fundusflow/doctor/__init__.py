"""The checks of `fundusflow doctor`. Each returns a summary, or raises an error with the fix."""
