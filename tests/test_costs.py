"""Budgets of tensor calls and bytes, counted on the meta device, where they are exact."""

import pytest
import torch
from hypermath.benchmarks.counting import count
from torch import nn

import hypermath as hm
from hypermath.benchmarks import costs, peers, workloads


def counted(part):
    return {name: {key: count(job) for key, job in jobs.items()} for name, jobs in part()}


def test_the_counter_sees_calls_bytes_reads_and_copies():
    x = torch.empty(10, device="meta")
    found = count(lambda: (float((x.view(2, 5) + 1).sum()), torch.tensor([1.0, 2.0]).to("meta")))
    assert found.totals() == {"calls": 4, "bytes written": 52, "host reads": 1, "copies": 1}


def test_a_main_operation_is_one_launch_each_way():
    main = {name: jobs for name, jobs in costs.operations() if name.split()[1] in peers.EUCLIDEAN}
    assert len(main) == 12
    assert all(count(jobs["hypermath"]).by_name == {"kernel": 2} for jobs in main.values())


def test_an_optimizers_step_is_one_launch_a_parameter():
    assert {both["hypermath"].calls for both in counted(costs.optimizers).values()} == {1}


def test_a_step_on_a_product_reads_and_copies_nothing():
    space = hm.Product((hm.PoincareBall(0.3), 3), (hm.Euclidean(), 2))
    x = hm.ManifoldParameter(space.origin(9, 5, device="meta"), space)
    x.grad = torch.ones_like(x)
    options = {"weight_decay": 0.1, "decoupled_weight_decay": True, "max_radius": 2}
    found = count(hm.optim.RiemannianAdam([x], **options).step)
    assert found.calls and found.host_reads == found.copies_to_device == 0


def test_batch_norm_keeps_its_budget():
    found = [count(jobs["hypermath"]).calls for name, jobs in costs.layers() if "BatchNorm" in name]
    assert len(found) == 3 and max(found) <= 20


def test_a_resnet_step_keeps_its_budget():
    for both in counted(costs.resnet).values():
        ours, twin = both["hypermath"], both["Euclidean"]
        assert ours.calls <= 800 and ours.bytes_written <= 1.6 * twin.bytes_written


@pytest.mark.quick_for("True")
@pytest.mark.parametrize("with_kernels", [True, False])
@pytest.mark.parametrize("part", [costs.operations, costs.layers, costs.optimizers])
def test_nothing_waits_for_the_device_or_copies_to_it(part, with_kernels):
    found = {name: count(jobs["hypermath"], with_kernels) for name, jobs in part()}
    assert not {name for name, own in found.items() if own.host_reads or own.copies_to_device}


def test_every_layer_is_counted():
    layers = {name for name in hm.nn.__all__ if isinstance(getattr(hm.nn, name), type)}
    assert {name for name, _ in costs.layers()} == layers - {"KeyValueCache"}


@pytest.mark.parametrize("learnable", [False, True])
@pytest.mark.parametrize("make", [torch.optim.SGD, hm.optim.RiemannianSGD])
def test_a_training_step_at_any_c_reads_and_copies_nothing(learnable, make):
    twin = nn.Sequential(
        *(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AvgPool2d(2)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)),
    )
    model = hm.nn.to_lorentz(twin, hm.Lorentz(0.3, learnable, store_time=False), head="6")
    found = count(workloads.training_step(model, torch.empty(4, 3, 8, 8, device="meta"), make))
    assert found.calls > 30 and found.host_reads == found.copies_to_device == 0
