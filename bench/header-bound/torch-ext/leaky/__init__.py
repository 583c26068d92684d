from ._ops import ops

leaky = ops.leaky

__all__ = ["leaky"]
