"""`fundusflow doctor --gpu`: check and time every recipe's networks on a GPU."""
