"""Manifolds as a user would write them: the ten methods, and nothing of the library's inside."""

import torch

import hypermath as hm


def dot(u, v):
    return (u * v).sum(-1, keepdim=True)


class Sphere(hm.RiemannianManifold):
    def origin(self, *shape, dtype=None, device=None):
        x = torch.zeros(*shape[:-1], shape[-1] + 1, dtype=dtype, device=device)
        x[..., 0] = 1
        return x

    def dist(self, x, y, keepdim=False):
        apart, across = ((x + sign * y).norm(dim=-1, keepdim=keepdim) for sign in (-1, 1))
        return 2 * torch.atan2(apart, across)

    def expmap(self, x, v):
        length = v.norm(dim=-1, keepdim=True)
        return x * length.cos() + v * torch.sinc(length / torch.pi)

    def logmap(self, x, y):
        return self.proju(x, y - x) / torch.sinc(self.dist(x, y, keepdim=True) / torch.pi)

    def transp(self, x, y, v):
        return v - dot(y, v) / (1 + dot(x, y)) * (x + y)

    def inner(self, x, u, v=None, keepdim=False):
        return (u * (u if v is None else v)).sum(-1, keepdim=keepdim)

    def egrad2rgrad(self, x, g):
        return self.proju(x, g)

    def projx(self, x):
        return x / x.norm(dim=-1, keepdim=True)

    def proju(self, x, v):
        return v - dot(x, v) * x

    def check_point(self, x):
        return (x.norm(dim=-1) - 1).abs() < 1e-4


def disguised(manifold):
    """The same geometry, of which the library sees only the small interface."""
    methods = {
        name: staticmethod(getattr(manifold, name))
        for name in hm.RiemannianManifold.__abstractmethods__
    }
    return type("Disguised", (hm.RiemannianManifold,), methods)()
