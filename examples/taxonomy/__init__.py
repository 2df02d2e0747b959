"""Embed a hierarchy or a graph from a list of edges."""
