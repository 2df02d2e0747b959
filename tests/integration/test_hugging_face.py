"""transformers and safetensors, on small models with random weights."""

import pytest
import torch
from torch import nn

import hypermath as hm

from ..support import HYPERBOLIC, LAYER_CASES, LAYERS, close
from .networks import head, shaken
from .test_points import HOLDERS, Bare

transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("raw_memory")]
ROWS, X = torch.arange(12), torch.linspace(-1, 1, 20).view(5, 4)


class Config(transformers.PreTrainedConfig):
    model_type = "hyperbolic"


class Model(transformers.PreTrainedModel):
    """Its modules are those that ``parts`` makes."""

    config_class = Config

    def __init__(self, config, parts):
        super().__init__(config)
        for name, module in parts().items():
            self.add_module(name, module)
        self.post_init()


def reloaded(model, folder, parts, **options):
    model.save_pretrained(folder)
    return Model.from_pretrained(folder, parts, **options)


def table_and_head(manifold, **options):
    table = hm.nn.Embedding(12, 3, manifold=manifold, **options)
    return {"table": table, "head": nn.Sequential(hm.nn.LogMap(manifold), nn.Linear(3, 2))}


def train(model):
    optimizer = hm.optim.RiemannianAdam(model.parameters(), 0.3)
    for _ in range(10):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model.head(model.table(ROWS)), ROWS % 2).backward()
        optimizer.step()
    return model.table(ROWS)


@pytest.mark.parametrize("model", ["ball", "lorentz", "half-space"])
def test_a_reloaded_model_trains_as_the_original(model, tmp_path):
    original = Model(Config(), lambda: table_and_head(HYPERBOLIC[model](0.3, learnable=True)))
    train(original)
    loaded = reloaded(original, tmp_path, lambda: table_and_head(HYPERBOLIC[model](2, True)))
    assert type(loaded.table.weight) is hm.ManifoldParameter
    assert train(loaded).equal(train(original))
    assert loaded.table.manifold.c == original.table.manifold.c != 0.3


def test_post_init_leaves_a_table_alone():
    lorentz = hm.Lorentz()
    table = hm.nn.Embedding(12, 3, padding_idx=0, manifold=lorentz, std=1)
    points = table.weight.clone()
    assert Model(Config(), lambda: {"table": table}).table.weight.equal(points)


@pytest.mark.parametrize("model", ["ball", "lorentz"])
def test_a_table_loaded_in_half_precision_is_valid_and_c_exact(model, tmp_path):
    def parts():
        return table_and_head(HYPERBOLIC[model](0.3), std=1)

    table = reloaded(Model(Config(), parts), tmp_path, parts, dtype=torch.bfloat16).table
    assert table.weight.dtype == torch.bfloat16 and table.manifold.c == 0.3
    assert table.manifold.check_point(table(ROWS)).all()


def far_points(model, holder):
    """A Hugging Face model that ``from_pretrained`` can build, with points at radii 9 and 12."""

    def parts():
        manifold = HYPERBOLIC[model]()
        points = manifold.from_euclidean(torch.tensor([[9.0], [12.0]]) * torch.tensor([0.6, 0.8]))
        return {"own": holder(points, manifold)}

    return Model(Config(), parts), parts


@HOLDERS
@pytest.mark.parametrize("model", ["ball", "lorentz"])
def test_a_dtype_that_cannot_keep_the_points_is_refused(holder, model, tmp_path):
    original, parts = far_points(model, holder)
    with pytest.raises(ValueError, match=r"from_pretrained: .*too far out"):
        reloaded(original, tmp_path, parts, dtype=torch.bfloat16)
    loaded = reloaded(original, tmp_path, parts).own.weight
    assert loaded.dtype == torch.float32 and loaded.equal(original.own.weight)


def test_far_points_that_were_saved_in_half_precision_load(tmp_path):
    def parts():
        lorentz = hm.Lorentz(store_time=False)
        return {"table": hm.nn.Embedding(12, 3, manifold=lorentz, std=6, dtype=torch.bfloat16)}

    original = Model(Config(), parts)
    assert reloaded(original, tmp_path, parts).table.weight.equal(original.table.weight)


def test_the_checkpoint_of_another_model_is_refused(tmp_path):
    original = Model(Config(), lambda: table_and_head(hm.PoincareBall()))
    with pytest.raises(ValueError, match="saved on PoincareBall"):
        reloaded(original, tmp_path, lambda: table_and_head(hm.Klein()))


def test_bare_points_come_back_as_points(tmp_path):
    class Own(Model):
        def __init__(self, config):
            super().__init__(config, dict)
            ball = hm.PoincareBall()
            self.x = hm.ManifoldParameter(ball.from_euclidean(torch.eye(2)), ball)

    Own(Config()).save_pretrained(tmp_path)
    model = Own.from_pretrained(tmp_path)
    hm.PoincareBall().dist0(model.x).sum().backward()
    hm.optim.RiemannianSGD(model.parameters(), 0.25).step()
    close(hm.PoincareBall().dist0(model.x), [0.75, 0.75], 1e-6)


def test_bare_points_that_the_checkpoint_lacks_start_at_the_origin_or_as_the_model_says(tmp_path):
    class Own(Model):
        def _init_weights(self, module):
            if isinstance(module, Bare) and isinstance(module.manifold, hm.PoincareBall):
                nn.init.constant_(module.weight, 0.25)

    def parts():
        manifolds = {"ball": hm.PoincareBall(), "lorentz": hm.Lorentz()}
        return {name: Bare(own.random_normal(2, 2), own) for name, own in manifolds.items()}

    Model(Config(), lambda: {"old": nn.Linear(2, 2)}).save_pretrained(tmp_path)
    model = Own.from_pretrained(tmp_path, parts)
    assert model.ball.weight.eq(0.25).all() and type(model.ball.weight) is hm.ManifoldParameter
    assert model.lorentz.weight.equal(hm.Lorentz().origin(2, 2))


def one_of_each():
    manifolds = {name: HYPERBOLIC[name](0.7, learnable=True) for name in ("ball", "lorentz")}
    cases = [(name, manifolds[model]) for name, model in LAYER_CASES if model in manifolds]
    parts = {name: LAYERS[name][0](manifold=manifold) for name, manifold in cases}
    pool = nn.Sequential(nn.AvgPool2d(2))
    parts["gated"] = hm.nn.to_lorentz(pool, hm.Lorentz(store_time=False), keep_function=True)
    return parts | {"table": hm.nn.Embedding(12, 3, manifold=manifolds["lorentz"], std=1)}


def test_what_the_checkpoint_lacks_is_initialised(tmp_path):
    old = Model(Config(), lambda: {"old": nn.Linear(2, 2)})
    model = reloaded(old, tmp_path, one_of_each)
    first, second = (Model(Config(), one_of_each).state_dict() for _ in range(2))
    for name, value in model.state_dict().items():
        if first[name].equal(second[name]):
            assert value.equal(first[name]), name
        else:  # drawn at random
            assert 0.2 < value.norm() / first[name].norm() < 5, name
    assert type(model.table.weight) is hm.ManifoldParameter
    assert hm.Lorentz().check_point(model.table.weight).all()


def test_a_half_loaded_layer_and_a_shared_c_keep_what_was_loaded(tmp_path):
    def before():
        lorentz = hm.Lorentz(0.3, learnable=True)
        return {"map": hm.nn.ExpMap(lorentz), "fc": nn.Linear(3, 2)}

    def after():
        lorentz = hm.Lorentz(2, learnable=True)
        return {
            "new": hm.nn.LorentzMLR(2, 2, manifold=lorentz),
            "map": hm.nn.ExpMap(lorentz),
            "fc": hm.nn.LorentzLinear(3, 2, manifold=lorentz),
        }

    old = shaken(Model(Config(), before))
    model = reloaded(old, tmp_path, after)
    assert model.fc.weight.equal(old.fc.weight) and model.fc.bias.equal(old.fc.bias)
    assert model.fc.time_weight.eq(0).all() and model.new.manifold.c == old.map.manifold.c


def test_a_manifold_from_outside_the_model_gets_no_raw_memory(tmp_path):
    lorentz, old = hm.Lorentz(0.3, learnable=True), Model(Config(), lambda: {"a": nn.Linear(2, 2)})
    for _ in range(2):
        assert reloaded(old, tmp_path, lambda: {"map": hm.nn.ExpMap(lorentz)}).map.manifold.c == 0.3


def test_post_init_keeps_trained_layers_that_it_does_not_know():
    trained = head()
    with torch.device("meta"):
        assigned = head()
    assigned.load_state_dict(trained.state_dict(), assign=True)
    weight, c = trained[2].weight.clone(), trained[2].manifold.c.item()
    for layer in (trained[2], assigned[2]):
        Model(Config(), lambda layer=layer: {"mlr": layer})
        assert layer.weight.equal(weight) and layer.manifold.c == c


def test_a_models_own_initialisation_has_the_last_word(tmp_path):
    class Own(Model):
        def _init_weights(self, module):
            if isinstance(module, hm.nn.LorentzMLR):
                nn.init.constant_(module.weight, 3.0)

    Model(Config(), lambda: {"old": nn.Linear(2, 2)}).save_pretrained(tmp_path)
    model = Own.from_pretrained(tmp_path, lambda: {"mlr": head()[2]})
    assert model.mlr.weight.eq(3).all() and model.mlr.bias.eq(0).all()


@pytest.mark.parametrize("learnable", [False, True])
def test_safetensors_saves_a_shared_c(learnable, tmp_path):
    model, (first, second) = head(0.1, learnable), (head(2, learnable) for _ in range(2))
    for other in (first, second):
        shaken(other)
    safetensors.save_file(model.state_dict(), tmp_path / "file")
    first.load_state_dict(safetensors.load_file(tmp_path / "file"))
    safetensors.save_model(model, tmp_path / "model")
    safetensors.load_model(second, tmp_path / "model")
    assert first(X).equal(model(X)) and second(X).equal(model(X))


def test_bare_points_that_the_checkpoint_lacks_never_meet_empty_memory_as_c(tmp_path, monkeypatch):
    def parts():  # the loader fills what is missing in the order of a set
        spaces = {f"part{k}": hm.Lorentz(0.25) for k in range(20)}
        return {name: Bare(own.random_normal(2, 2), own) for name, own in spaces.items()}

    Model(Config(), lambda: {"old": nn.Linear(2, 2)}).save_pretrained(tmp_path)
    monkeypatch.setattr(torch, "empty_like", lambda x, **k: torch.full_like(x, 7, **k))
    for part in Model.from_pretrained(tmp_path, parts).children():
        assert part.weight.tolist() == [[2, 0, 0]] * 2 and part.manifold.c == 0.25
