"""The model directory: its stored format, and its assembly from the winner of a study."""
