"""Image generation with Euclidean, hybrid and fully hyperbolic VAEs."""
