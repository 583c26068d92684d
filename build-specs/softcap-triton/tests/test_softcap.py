import os
from pathlib import Path

import pytest
import torch
from kernels import get_local_kernel

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.mark.parametrize("shape", [(1,), (3, 1500)])
def test_matches_torch(shape):
    kernel = get_local_kernel(Path(__file__).parents[1])
    x = 40 * torch.randn(shape, device="cuda" if HAS_GPU else "cpu")
    torch.testing.assert_close(
        kernel.softcap(x, 30.0), 30 * torch.tanh(x / 30), atol=1e-4, rtol=1e-5
    )
