"""The mathematics at c = 1, by subject. It knows the algebra, and nothing of how a formula runs.

A formula works on the hyperboloid's space coordinates, unless its name starts with ``ball_``. One
that has a ``_gradient`` beside it returns its result and what that gradient needs. In a gradient,
``by_a`` is the derivative of ``grad · result`` by a.
"""
