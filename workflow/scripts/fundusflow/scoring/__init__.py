"""What is predicted, and how an answer is scored."""
