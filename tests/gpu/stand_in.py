"""A second device for torch, which computes on the CPU but has a GPU's rules.

Its tensors have memory of their own, give no numpy arrays, and refuse to meet the CPU's. It goes
by the name `meta`, since a build of torch without CUDA cannot differentiate under the name `cuda`.
"""

from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        tensor = cls._make_wrapper_subclass(
            cls,
            values.shape,
            values.stride(),
            values.storage_offset(),
            dtype=values.dtype,
            device=DEVICE,
        )
        tensor.values_here = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        raise RuntimeError(f"{operation} was called outside the stand-in")


class StandIn(TorchDispatchMode):
    """Enter one on each thread. `calls` counts the operations that ran on the device."""

    def __init__(self, calls: Counter):
        super().__init__()
        self._calls = calls

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        tensors = [each for each in tree_leaves((arguments, options)) if torch.is_tensor(each)]
        target = options.get("device")
        if target != DEVICE and not any(isinstance(each, Remote) for each in tensors):
            return operation(*arguments, **options)
        _check(operation, arguments, tensors)
        self._calls[operation.overloadpacket.__name__] += 1

        inner, named = tree_map_only(Remote, lambda each: each.values_here, (arguments, options))
        result = operation(*inner, **named | ({"device": "cpu"} if target else {}))
        if operation._schema.is_mutable:
            return None if result is None else options.get("out", arguments[0])
        if target not in (None, DEVICE):
            return result
        return tree_map_only(torch.Tensor, Remote, result)


def _check(operation, arguments, tensors):
    """As on a GPU, a copy may cross over, and so may a single number that is only read."""
    if operation is aten._fused_adamw_.default:
        layouts = [[each.stride() for each in group] for group in arguments[:4]]
        if not all(isinstance(each, Remote) for each in tensors) or layouts != layouts[:1] * 4:
            raise RuntimeError("a fused step needs all its tensors on one device, in one layout")
    elif operation.overloadpacket not in (aten._to_copy, aten.to, aten.copy_):
        strays = [each for each in tensors if not isinstance(each, Remote)]
        written = operation._schema.is_mutable and not isinstance(tensors[0], Remote)
        if written or any(each.ndim for each in strays):
            raise RuntimeError(f"{operation} was given tensors on two devices")
