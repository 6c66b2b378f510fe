"""What every job shares: its step, the hash of its code, its receipt, and the runner."""
