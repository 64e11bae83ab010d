"""Graphs: the type, its readers, splits and generator."""
