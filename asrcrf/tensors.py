"""How asrcrf runs torch on a CPU. Import this late, as it imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from llvmlite.binding import get_host_cpu_features

# Without instructions of its own, bfloat16 is emulated and slower than float32.
PRECISION = torch.bfloat16 if get_host_cpu_features().get("avx512bf16") else torch.float32


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch from starting threads, so that results do not depend on the number of cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
