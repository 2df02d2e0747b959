import pytest
import torch

import hypermath as hm
from hypermath.decomposition import horospherical_projection as project
from hypermath.testing.contract import geometry_of
from hypermath.testing.textbook import exact, minkowski, mp

from ..support import F64, ON_MODELS, close

COUNTS = pytest.mark.parametrize("count", [1, 2, 3, 5])


def frame(count):
    return torch.linalg.qr(torch.randn(5, 5, dtype=F64)).Q[:count]


@COUNTS
def test_the_definition(manifold, count):
    x, directions = manifold.random_normal(40, 5, std=1.5, dtype=F64), frame(count)
    y = project(x, directions, manifold)
    close(
        manifold.busemann(torch.eye(count, dtype=F64)[:, None], y),
        manifold.busemann(directions[:, None], x),
    )
    assert (manifold.cdist(y) <= manifold.cdist(x) + 1e-10).all()
    close(project(manifold.mobius_matvec(directions.T, y), directions, manifold), y, 1e-9)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("dtype", [torch.float32, F64], ids=str)
@ON_MODELS
def test_it_is_the_papers_two_linear_systems_in_mpmath(manifold, count, dtype):
    geometry, axes = geometry_of(manifold), torch.eye(5, dtype=dtype)[:count]
    features = torch.cat([3 * torch.randn(6, 5), 10 * axes + 1e-3 * torch.randn(count, 5)])
    x = manifold.from_euclidean(features.to(dtype))
    ideal = exact(torch.cat([torch.ones(count, 1), axes], 1).numpy())
    gram = mp.matrix([[minkowski(p, q) for q in ideal] for p in ideal])

    def on_spine(point):
        return sum(
            q * z
            for q, z in zip(
                ideal, mp.lu_solve(gram, [minkowski(q, point) for q in ideal]), strict=True
            )
        )

    results = project(x, axes, manifold)[:, manifold.store_time :]
    for row, found in zip(x[:, manifold.store_time :], results, strict=True):
        point = geometry.ambient(exact(row.numpy()))
        origin, foot = geometry.ambient(0 * point[1:]), on_spine(point)
        normal, rest = origin - on_spine(origin), point - foot
        answer = geometry.from_ambient(
            foot + normal * mp.sqrt(minkowski(rest, rest) / minkowski(normal, normal))
        )[:count]
        spacing = torch.finfo(dtype).eps * geometry.ambient(answer)[0]
        assert geometry.dist(answer, exact(found.numpy())) < 16 * spacing


def test_it_scales_with_c_and_is_differentiable():
    x, directions = torch.randn(4, 5, dtype=F64), frame(2)
    unit, tenth = hm.Lorentz(store_time=False), hm.Lorentz(0.1, store_time=False)
    close(project(x / 0.1**0.5, directions, tenth), project(x, directions, unit) / 0.1**0.5)
    x[0] = 0
    assert torch.autograd.gradcheck(
        lambda *a: project(*a, tenth), (x.requires_grad_(), directions.requires_grad_())
    )


def test_directions_must_be_orthonormal():
    ball, x = hm.PoincareBall(), torch.zeros(3)
    assert project(x, torch.ones(2, 3), ball).isnan().all()
    with hm.validate(), pytest.raises(ValueError, match="orthonormal"):
        project(x, torch.ones(2, 3), ball)
