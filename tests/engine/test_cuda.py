"""What only a card can show: streams, graphs and the compiler."""

import pytest
import torch

import hypermath as hm

from .support import same_bits, with_gradients

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
ball = hm.PoincareBall(0.7)


@pytest.fixture
def points():
    return list(ball.random_normal(2, 500, 19, std=0.3).cuda())


def test_a_card_gives_the_cpus_results(points):
    found = with_gradients(ball.logmap, points)
    assert "Kernel" in found[0].grad_fn.name()
    expected = with_gradients(ball.logmap, [x.cpu() for x in points])
    torch.testing.assert_close(found, expected, check_device=False)


def test_a_graph_on_a_stream_of_its_own_follows_its_inputs(points):
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    ball.logmap(*points)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.graph(graph, stream=stream):
        result = ball.logmap(*points)
    points[0].mul_(0.5)
    graph.replay()
    same_bits(result, ball.logmap(*points))


@pytest.mark.slow
def test_the_compiler_keeps_eagers_bits(points):
    compiled = torch.compile(ball.logmap, fullgraph=True)
    same_bits(with_gradients(compiled, points), with_gradients(ball.logmap, points))
