"""Two gloo processes on loopback."""

import copy
import os

import pytest
import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import hypermath as hm

from .support import F64, close

pytestmark = pytest.mark.slow


def network(learnable):
    torch.manual_seed(0)
    cnn = nn.Sequential(
        nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2)
    )
    return hm.nn.to_lorentz(cnn, hm.Lorentz(0.7, learnable, store_time=False), head="4").double()


def synchronised_batch_norm_gives_the_joined_batch(rank):
    whole, x = network(learnable=True), torch.randn(7, 2, 3, 3, dtype=F64) + 1
    shared = nn.parallel.DistributedDataParallel(hm.nn.sync_batch_norm(copy.deepcopy(whole)))
    whole(x).sin().sum().backward()
    (2 * shared(x.split(5)[rank]).sin().sum()).backward()  # DDP averages over the processes
    for own, expected in zip(shared.parameters(), whole.parameters(), strict=True):
        close(own.grad, expected.grad)
    for own, expected in zip(shared.buffers(), whole.buffers(), strict=True):
        close(own, expected)


def points_stay_identical_and_in_their_storage(rank):
    for sparse in (False, True):
        table = hm.nn.Embedding(6, 2, manifold=hm.Lorentz(learnable=True), sparse=sparse, std=1)
        shared = nn.parallel.DistributedDataParallel(table)
        optimizer = hm.optim.RiemannianAdam(shared.parameters(), 0.1)
        address, start = table.weight.data_ptr(), table.weight.detach().clone()
        for step in range(3):
            optimizer.zero_grad()
            table.manifold.dist(*shared(torch.tensor([step, 3 + rank]))).backward()
            optimizer.step()
        own, both = nn.utils.parameters_to_vector(table.parameters()).detach(), [None, None]
        distributed.all_gather_object(both, own)
        assert both[0].equal(both[1]) and table.weight.data_ptr() == address
        assert (table.weight != start).any(1).tolist() == [True] * 5 + [False]


def fsdp_trains_ordinary_weights(rank):
    whole, x = network(learnable=False), torch.randn(6, 2, 3, 3, dtype=F64)
    sharded = hm.nn.sync_batch_norm(copy.deepcopy(whole))
    fully_shard(sharded, mesh=init_device_mesh("cpu", (2,)))
    for model, batch in ((whole, x), (sharded, x.chunk(2)[rank])):
        model(batch).sin().mean().backward()
        hm.optim.RiemannianSGD(model.parameters(), 0.1).step()
    for own, expected in zip(sharded.parameters(), whole.parameters(), strict=True):
        close(own.full_tensor(), expected)


def fsdp_keeps_a_tables_points(rank):
    torch.manual_seed(0)
    whole = hm.nn.Embedding(6, 2, manifold=hm.Lorentz(0.5), std=1, dtype=F64)
    sharded = copy.deepcopy(whole)
    fully_shard(sharded, mesh=init_device_mesh("cpu", (2,)))
    for table, rows in ((whole, torch.arange(6)), (sharded, torch.arange(rank, 6, 2))):
        optimizer = hm.optim.RiemannianAdam(table.parameters(), 0.1)
        for _ in range(2):
            optimizer.zero_grad()
            table(rows).sin().mean().backward()
            optimizer.step()
    with pytest.raises(TypeError, match="Euclidean steps"):
        torch.optim.AdamW(sharded.parameters()).step()
    close(sharded.weight.full_tensor(), whole.weight)


def worker(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if os.uname().sysname == "Linux" else "lo0"
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    synchronised_batch_norm_gives_the_joined_batch(rank)
    points_stay_identical_and_in_their_storage(rank)
    fsdp_trains_ordinary_weights(rank)
    fsdp_keeps_a_tables_points(rank)
    distributed.destroy_process_group()
    store.with_name(f"passed-{rank}").touch()
    # FSDP keeps the group alive. A gloo thread that frees a tensor as Python exits would abort it.
    os._exit(0)


def test_two_processes(tmp_path):
    torch.multiprocessing.spawn(worker, (tmp_path / "store",), nprocs=2)
    assert len(list(tmp_path.glob("passed-*"))) == 2
