"""Predict the missing edges of a graph, with two hyperbolic graph convolutions."""
