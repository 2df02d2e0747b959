import pytest
import torch

from hypermath.nn._conv.windows import box_sum, transposed_box_sum

from ..support import F64, close


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("padding", ["same", "valid", 0, 1, 4])
@pytest.mark.parametrize(("kernel", "dilation"), [((3,), 2), ((4, 3), 1), ((2, 3), (3, 1))])
def test_the_box_sum_is_a_convolution_with_ones(kernel, dilation, padding):
    x = torch.randn(2, 1, *(9, 8)[: len(kernel)], dtype=F64)
    window = 1 if padding == "same" else 2, padding, dilation
    convolution = torch.conv1d if len(kernel) == 1 else torch.conv2d
    close(box_sum(x, kernel, *window), convolution(x, x.new_ones(1, 1, *kernel), None, *window))


@pytest.mark.parametrize("window", [(1, 0, 0, 1), (2, 1, 1, 1), ((3, 2), (3, 0), (2, 0), (1, 2))])
def test_the_transposed_box_sum_likewise(window):
    x, (stride, padding, extra, dilation) = torch.randn(2, 1, 5, 4, dtype=F64), window
    expected = torch.conv_transpose2d(
        x, x.new_ones(1, 1, 3, 2), None, stride, padding, extra, 1, dilation
    )
    close(transposed_box_sum(x, (3, 2), *window), expected)
