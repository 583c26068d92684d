"""The SwiGLU activation, fused into one pass over memory."""

import torch

from ._ops import ops

__all__ = ["swiglu"]


def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    """Returns silu(gate) * up."""
    gate, up = gate.contiguous(), up.contiguous()
    out = torch.empty_like(gate)
    ops.swiglu(out, gate, up)
    return out
