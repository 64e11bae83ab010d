"""Layers, encoders and decoders. They see blocks, never ranks."""
