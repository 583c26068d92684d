"""Soft-capping of logits, in Triton."""

import torch
import triton
import triton.language as tl

from ._ops import add_op_namespace_prefix

__all__ = ["softcap"]

BLOCK = 1024


@triton.jit
def _softcap_kernel(out, x, count, cap, block: tl.constexpr) -> None:  # type: ignore[no-untyped-def]
    offsets = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    inside = offsets < count
    values = tl.load(x + offsets, mask=inside).to(tl.float32)
    # tanh(v) = 2 * sigmoid(2 * v) - 1
    tl.store(out + offsets, cap * (2 * tl.sigmoid(2 * values / cap) - 1), mask=inside)


# The prefix keeps two builds of this kernel apart in one process.
@torch.library.custom_op(add_op_namespace_prefix("softcap"), mutates_args=())
def softcap(x: torch.Tensor, cap: float) -> torch.Tensor:
    """Returns cap * tanh(x / cap)."""
    x = x.contiguous()
    out = torch.empty_like(x)
    _softcap_kernel[(triton.cdiv(x.numel(), BLOCK),)](out, x, x.numel(), cap, block=BLOCK)
    return out
