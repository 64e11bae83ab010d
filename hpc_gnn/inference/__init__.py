"""Exact embeddings and scores, computed across the ranks."""
