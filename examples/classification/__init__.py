"""Image classification with Euclidean, hybrid and fully hyperbolic ResNets."""
