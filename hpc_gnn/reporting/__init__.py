"""What a user reads: progress and summaries."""
