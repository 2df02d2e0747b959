"""Torch's tools for batch norms reach the hyperbolic ones."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.optim import swa_utils

from .networks import BATCH_NORMS, normalizer

pytestmark = pytest.mark.parametrize("name", BATCH_NORMS)


def older_pickle(model):
    model = copy.deepcopy(model)
    del model[1].stand_in
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, older_pickle])
def test_update_bn_measures_the_statistics_anew(name, duplicate):
    original, batches = normalizer(name)
    expected = copy.deepcopy(original)
    expected[1].momentum = None
    for batch in batches:
        expected(batch)
    original(3 * batches[0])
    model = duplicate(original).eval()
    swa_utils.update_bn(batches, model)
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)
    assert model[1].momentum == 0.1 and not model[1].training
    assert original[1].num_batches_tracked == 1


def test_convert_sync_batchnorm_keeps_the_layer_and_synchronises_it(name):
    model, batches = normalizer(name)
    layer, keys, group = model[1], list(model.state_dict()), object()
    expected = model(batches[0])
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(model, group)
    assert converted[1] is layer and layer.sync and layer.process_group is group
    assert converted(batches[0]).equal(expected) and list(converted.state_dict()) == keys
    swa_utils.update_bn(batches, converted)
    assert layer.num_batches_tracked == 3


def test_the_usual_ways_to_freeze_or_drop_the_statistics_work(name):
    model, batches = normalizer(name)
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.eval()
    model(batches[0])
    assert model[1].num_batches_tracked == 0
    torch.func.replace_all_batch_norm_modules_(model.train())
    assert model[1].running_mean is None
    torch.testing.assert_close(torch.vmap(model)(torch.stack(batches))[1], model(batches[1]))


def test_a_plain_dict_of_the_state_loads(name):
    """It has no record of versions, for which torch's class would expect another key."""
    trained, batches = normalizer(name)
    model = copy.deepcopy(trained).eval()
    trained(batches[0])
    model.load_state_dict(dict(trained.state_dict()))
    assert model(batches[1]).equal(trained.eval()(batches[1]))
    assert not any("stand_in" in key for key in model.state_dict())
