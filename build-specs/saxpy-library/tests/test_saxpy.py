import ctypes
from pathlib import Path

import torch

BUILD = Path(__file__).parents[1] / "build"


def test_matches_torch():
    device, pattern = "cpu", "cpu"
    if torch.cuda.is_available():
        device = "cuda"
        pattern = "rocm*" if torch.version.hip else f"cu{torch.version.cuda.split('.')[0]}*"
    saxpy = ctypes.CDLL(str(min(BUILD.glob(f"*/libsaxpy_{pattern}.so")))).saxpy
    pointer = ctypes.c_void_p
    saxpy.argtypes = [ctypes.c_float, pointer, pointer, ctypes.c_int64, pointer]

    x, y = torch.randn(2, 300_001, device=device)
    expected = y + 2.5 * x
    assert saxpy(2.5, x.data_ptr(), y.data_ptr(), x.numel(), None) == 0
    torch.testing.assert_close(y, expected)
