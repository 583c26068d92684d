from pathlib import Path

import pytest
import torch
from kernels import get_local_kernel


@pytest.mark.skipif(
    not (torch.version.hip and torch.cuda.is_available()), reason="needs an AMD GPU"
)
@pytest.mark.parametrize("shape", [(1, 1), (5, 63), (3, 7, 4096)])
def test_matches_torch(shape):
    kernel = get_local_kernel(Path(__file__).parents[1])
    x, weight = torch.randn(shape, device="cuda"), torch.randn(shape[-1], device="cuda")
    expected = torch.nn.functional.rms_norm(x, shape[-1:], weight, 1e-6)
    torch.testing.assert_close(kernel.rms_norm(x, weight), expected)
