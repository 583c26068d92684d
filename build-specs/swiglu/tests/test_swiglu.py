from pathlib import Path

import pytest
import torch
from kernels import get_local_kernel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(scope="module")
def kernel():
    return get_local_kernel(Path(__file__).parents[1], backend="cpu" if DEVICE == "cpu" else None)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(0,), (1,), (3, 1001), (67, 4099)])
def test_matches_torch(kernel, shape, dtype):
    torch.manual_seed(0)
    gate, up = (4 * torch.randn(2, *shape, device=DEVICE)).to(dtype)
    expected = (torch.nn.functional.silu(gate.float()) * up.float()).to(dtype)
    torch.testing.assert_close(kernel.swiglu(gate, up), expected)


def test_refuses_different_shapes(kernel):
    with pytest.raises(RuntimeError, match="one shape"):
        kernel.swiglu(torch.ones(2, device=DEVICE), torch.ones(3, device=DEVICE))
