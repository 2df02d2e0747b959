"""The mathematics at c = 1, by subject. It knows the algebra, and nothing of how a formula runs.

A formula works on the hyperboloid's space coordinates, unless its name starts with ``ball_``. It
gets tensors of the widest dtype, and its gradient is the one that autograd finds.
"""
