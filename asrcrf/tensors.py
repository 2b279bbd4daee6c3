"""How asrcrf runs torch, on the current device. Import this late, as it imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features

from asrcrf import devices

# Without instructions of its own, bfloat16 is emulated and slower than float32.
CPU_PRECISION = torch.bfloat16 if get_host_cpu_features().get("avx512bf16") else torch.float32


def precision() -> torch.dtype:
    """Of a network's products. Not every GPU has bfloat16."""
    return CPU_PRECISION if devices.current() == devices.CPU else torch.float32


def placed(array: np.ndarray, dtype: torch.dtype | None = None) -> torch.Tensor:
    """`array` on the current device. On the CPU, the two may share their memory."""
    return torch.from_numpy(np.require(array, requirements="W")).to(devices.current(), dtype)


def plain(tensor: torch.Tensor) -> np.ndarray:
    """The reverse. Waiting for a GPU here lets other threads run."""
    return tensor.detach().cpu().contiguous().numpy()


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch from starting threads, so that results do not depend on the number of cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
