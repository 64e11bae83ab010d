"""What is learned: batches, losses, metrics and predictions."""
