"""Parts: assigning nodes, sparsifying, and the shard file."""
