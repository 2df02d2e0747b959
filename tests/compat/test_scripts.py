"""A script trains the same after a change of import, and its checkpoints carry over."""

import copy
import io
import pickle
import sys

import pytest
import torch
from torch import nn

import hypermath as hm
from hypermath.compat import geoopt as ours

from ..peers import geoopt as theirs
from ..support import close
from ..test_layout import imports, parsed
from .spaces import SPACES
from .test_walk import TOLERANCE, check_takes_the_same


class Network(nn.Module):
    """A table of points and an ordinary layer, as scripts for geoopt write them."""

    def __init__(self, lib, space, sparse=False):
        super().__init__()
        torch.manual_seed(3)
        make, width = SPACES[space]
        self.manifold, self.sparse = make(lib), sparse
        self.table = lib.ManifoldParameter(torch.empty(6, width), manifold=self.manifold)
        self.encoder = nn.Linear(3, width)
        self.features = 0.1 * torch.randn(4, 3)
        with torch.no_grad():
            self.table.normal_(0, 0.1).proj_()
            self.encoder.bias.mul_(0.1)

    def forward(self, step):
        rows = torch.tensor([1, 4, 4, step % 3])
        points = nn.functional.embedding(rows, self.table, sparse=self.sparse)
        encoded = self.manifold.projx(self.encoder(self.features))
        return (self.manifold.dist(self.manifold.projx(points), encoded) - 1).square().mean()


def train(network, optimizer, steps):
    for step in steps:
        network.zero_grad()
        network(step).backward()
        optimizer.step()


def optimizer_for(lib, network, name, options):
    parameters = [network.table] if network.sparse else list(network.parameters())
    optimizer = getattr(lib.optim, name)(parameters, lr=0.02, **options)
    if lib is theirs and options.get("momentum"):  # it would start from the Euclidean gradient
        for parameter in parameters:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def check_equal(network, reference):
    assert list(network.state_dict()) == list(reference.state_dict())
    for name, value in reference.state_dict().items():
        close(network.state_dict()[name], value, TOLERANCE)


RECIPES = [
    ("RiemannianAdam", {"stabilize": 2, "weight_decay": 0.1}),
    ("RiemannianAdam", {"amsgrad": True, "betas": (0.5, 0.5), "eps": 1e-3}),
    ("RiemannianSGD", {"weight_decay": 0.1, "stabilize": 1}),
    ("RiemannianSGD", {"momentum": 0.9, "nesterov": True}),
    ("SparseRiemannianAdam", {}),
    ("SparseRiemannianSGD", {"momentum": 0.5, "dampening": 0.3}),
]


@pytest.mark.parametrize(("name", "options"), RECIPES)
@pytest.mark.parametrize("space", ["ball-0.3", "exact-2", "flat-1", "product", "product-lorentz"])
def test_training_follows_geoopts_and_continues_from_its_checkpoint(space, name, options):
    fresh, resumed, reference = (
        Network(lib, space, "Sparse" in name) for lib in (ours, ours, theirs)
    )
    optimizer, buffer = optimizer_for(theirs, reference, name, options), io.BytesIO()
    train(reference, optimizer, range(3))
    torch.save([reference.state_dict(), optimizer.state_dict()], buffer)
    train(reference, optimizer, range(3, 5))

    train(fresh, optimizer_for(ours, fresh, name, options), range(5))
    check_equal(fresh, reference)

    optimizer = optimizer_for(ours, resumed, name, options)
    saved = torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
    resumed.load_state_dict(saved[0])
    optimizer.load_state_dict(saved[1])
    train(resumed, optimizer, range(3, 5))
    check_equal(resumed, reference)


def test_a_learnable_k_trains_as_in_geoopt():
    networks = [Network(lib, "lorentz-2.5") for lib in (ours, theirs)]
    for lib, network in zip((ours, theirs), networks, strict=True):
        parameters = [network.manifold.k, *network.encoder.parameters()]
        train(network, lib.optim.RiemannianAdam(parameters, 0.05), range(5))
    check_equal(*networks)
    assert abs(networks[0].manifold.k - 2.5) > 0.1


def test_the_sparse_amsgrad_is_the_dense_one_and_the_momentum_starts_as_in_torch():
    networks = [Network(ours, "ball", sparse) for sparse in (False, True)]
    for network, name in zip(networks, ("RiemannianAdam", "SparseRiemannianAdam"), strict=True):
        train(network, getattr(ours.optim, name)([network.table], 0.1, amsgrad=True), [0] * 4)
    check_equal(*networks)
    networks = [Network(ours, "flat-1") for _ in range(2)]
    for network, make in zip(networks, (ours.optim.RiemannianSGD, torch.optim.SGD), strict=True):
        train(network, make(network.parameters(), torch.tensor(0.1), 0.9), range(3))
    check_equal(*networks)


def test_the_optimizers_take_geoopts_arguments():
    for name in ("RiemannianSGD", "SparseRiemannianSGD"):
        check_takes_the_same(getattr(ours.optim, name), getattr(theirs.optim, name))
    groups = [
        lib.optim.RiemannianAdam([nn.Parameter(torch.ones(1))], 1, (0.1, 0.2), 3, 4, True).defaults
        for lib in (ours, theirs)
    ]
    assert groups[0] == {key: groups[1].get(key) for key in groups[0]}


def test_stabilize_projects_at_its_interval():
    lorentz = ours.Lorentz()
    x = ours.ManifoldParameter(torch.ones(3), lorentz)
    optimizer = ours.optim.RiemannianAdam([x], stabilize=2)
    optimizer.step()
    assert not lorentz.check_point_on_manifold(x)
    optimizer.step()
    assert lorentz.check_point_on_manifold(x)
    x.data.fill_(1)
    optimizer.stabilize()
    assert lorentz.check_point_on_manifold(x)


def test_points_stay_inside_a_ball_that_shrinks():
    ball = ours.PoincareBall(learnable=True)
    x = ours.ManifoldParameter(torch.tensor([0.99, 0.0]), ball)
    optimizer = ours.optim.RiemannianAdam([{"params": [x]}, {"params": [ball.isp_c]}], 0.1)
    for _ in range(5):
        optimizer.zero_grad()
        (ball.dist0(x) * 1e-12 - ball.c).backward()
        optimizer.step()
    assert ball.radius < 0.9 and ball.dist0(x).isfinite()


def test_float32_training_far_out_on_the_hyperboloid_reaches_its_targets():
    lorentz, model = ours.Lorentz().float(), hm.Lorentz()
    start = model.from_euclidean(10 * nn.functional.normalize(torch.randn(8, 3))).float()
    targets = model.mobius_add(start, model.random_normal(8, 3, std=0.5).float())
    x = ours.ManifoldParameter(start, lorentz)
    optimizer = ours.optim.RiemannianAdam([x], 0.1, (0.5, 0.999), stabilize=1)
    for _ in range(60):
        optimizer.zero_grad()
        lorentz.dist2(x, targets).sum().backward()
        optimizer.step()
    assert lorentz.dist(x, targets).max() < 0.05


@pytest.mark.parametrize("space", ["ball-0.3", "lorentz-2.5", "product"])
def test_copies_keep_their_own_curvature_and_their_parameters_manifold(space):
    network = Network(ours, space)
    loss = network(0)
    for other in (copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
        assert type(other.table) is ours.ManifoldParameter and other.table.requires_grad
        assert other.table.manifold is other.manifold and other(0) == loss
        next(other.manifold.parameters()).data.add_(0.1)
        assert other(0) != loss and network(0) == loss
        swapped = torch.func.functional_call(network, dict(other.named_parameters()), 0)
        close(swapped, other(0))
    assert type(network.float().table) is ours.ManifoldParameter


def test_a_replica_reads_its_own_curvature():
    lorentz = ours.Lorentz(4.0)
    replica = copy.copy(lorentz)
    replica._parameters = {"k": torch.tensor(9.0)}
    assert (replica.origin(2)[0], lorentz.origin(2)[0]) == (3, 2)


def test_a_manifold_written_for_geoopts_base_trains_the_same():
    def trained(lib):
        class Circle(lib.Manifold):
            name, ndim, reversible = "Circle", 1, False

            def projx(self, x):
                return x / x.norm(dim=-1, keepdim=True)

            def proju(self, x, u):
                return u - x * self.inner(x, x, u, keepdim=True)

            def inner(self, x, u, v=None, *, keepdim=False):
                return (u * (u if v is None else v)).sum(-1, keepdim)

            def retr(self, x, u):
                return self.projx(x + u)

            def transp(self, x, y, v):
                return v  # which only stabilize makes tangent again

            expmap, egrad2rgrad = retr, proju
            _check_point_on_manifold = _check_vector_on_tangent = None

        x = lib.ManifoldParameter(torch.tensor([0.6, 0.8]), manifold=Circle())
        optimizer = lib.optim.RiemannianAdam([x], 0.3, stabilize=2)
        for _ in range(5):
            x.grad = torch.tensor([1.0, 0.0])
            optimizer.step()
        return x.detach()

    close(trained(ours), trained(theirs))


def test_parameters_of_one_family_are_refused_by_the_others_optimizers():
    with pytest.raises(TypeError, match=r"hm\.ManifoldParameter"):
        hm.optim.RiemannianAdam(Network(ours, "ball").parameters())
    for parameters in (
        hm.nn.Embedding(2, 2, manifold=hm.Lorentz()).parameters(),
        Network(theirs, "ball").parameters(),
        [{"params": [nn.Parameter(torch.zeros(2))], "manifold": hm.PoincareBall()}],
    ):
        with pytest.raises(TypeError, match=r"hypermath\.optim"):
            ours.optim.RiemannianSGD(parameters, 0.1)


def test_the_usual_imports_work_and_need_no_geoopt():
    import hypermath.compat.geoopt as geoopt
    from hypermath.compat.geoopt.manifolds.lorentz import Lorentz
    from hypermath.compat.geoopt.manifolds.stereographic import PoincareBall
    from hypermath.compat.geoopt.optim.radam import RiemannianAdam

    assert geoopt.manifolds.PoincareBall is PoincareBall is ours.PoincareBall
    assert geoopt.optim.RiemannianAdam is RiemannianAdam and geoopt.Lorentz is Lorentz
    imported = {path[0] for file in parsed("hypermath/compat") for path in imports(*file)}
    assert imported - sys.stdlib_module_names == {"torch", "hypermath"}


def test_a_subclass_of_lorentz_steps_by_its_own_retraction():
    class Straight(ours.Lorentz):
        def retr(self, x, u, dim=-1):
            return self.projx(x + u)

    x = ours.ManifoldParameter(Straight().origin(2))
    x.grad = torch.tensor([0.0, -0.75])
    ours.optim.RiemannianSGD([x], 1.0).step()
    close(x.data, [1.25, 0.75])
