"""Blocks, and the operations on them with their gradients."""
