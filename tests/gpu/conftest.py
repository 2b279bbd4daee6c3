from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
import torch

from asrcrf import devices, parallel, tensors
from tests.commands import asrcrf  # noqa: F401
from tests.detectors.conftest import dev, table, train  # noqa: F401
from tests.gpu.stand_in import DEVICE, StandIn


@pytest.fixture
def stand_in(monkeypatch):
    """Within `with stand_in() as calls`, the device cuda is the stand-in, on pool threads too."""

    @contextmanager
    def installed():
        calls, chosen = Counter(), devices.current
        pool = partial(ThreadPoolExecutor, initializer=lambda: StandIn(calls).__enter__())
        with monkeypatch.context() as patch, StandIn(calls):
            patch.setattr(devices, "_require_gpu", lambda: (torch.OutOfMemoryError,))
            patch.setattr(devices, "current", lambda: chosen().replace("cuda", DEVICE.type))
            patch.setattr(parallel, "ThreadPoolExecutor", pool)
            yield calls

    return installed


@pytest.fixture(params=["stand-in", *["cuda"] * torch.cuda.is_available()])
def gpu(request, stand_in, monkeypatch):
    """`with gpu():` computes on the stand-in, or a real GPU, and fails if nothing ran there."""
    monkeypatch.setattr(tensors, "CPU_PRECISION", torch.float32)

    @contextmanager
    def pretended():
        with stand_in() as calls, devices.using("cuda"):
            yield
        assert calls.keys() & {"addmm", "linear"}

    @contextmanager
    def real():
        before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
        with devices.using("cuda"):
            yield
        assert torch.cuda.memory_stats()["allocation.all.allocated"] > before

    return real if request.param == "cuda" else pretended
