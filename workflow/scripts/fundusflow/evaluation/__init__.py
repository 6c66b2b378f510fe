"""From predictions to metrics, intervals and ranks."""
