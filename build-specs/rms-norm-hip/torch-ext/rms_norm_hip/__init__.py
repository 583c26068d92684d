"""Root-mean-square normalisation for AMD Instinct GPUs."""

import torch

from ._ops import ops

__all__ = ["rms_norm"]


def rms_norm(x: torch.Tensor, weight: torch.Tensor, epsilon: float = 1e-6) -> torch.Tensor:
    """Normalises the last dimension of a float32 tensor."""
    x = x.contiguous()
    out = torch.empty_like(x)
    ops.rms_norm(out, x, weight.contiguous(), epsilon)
    return out
