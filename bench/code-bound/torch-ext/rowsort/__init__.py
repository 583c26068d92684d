from ._ops import ops

sort = ops.sort

__all__ = ["sort"]
