"""From seed nodes to blocks."""
