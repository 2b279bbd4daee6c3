"""Whether networks, encoders and Gaussian scoring run on a GPU. Only choosing one imports torch.

The choice holds for all threads of this process. It is no part of a model or of a cache key.
"""

from collections.abc import Iterator, Sized
from contextlib import contextmanager

from asrcrf.errors import InputError, UsageError, unknown

CPU, GPU = DEVICES = "cpu", "cuda"

_current = CPU


def current() -> str:
    return _current


def gpu_takes(frames: Sized) -> bool:
    """A lone frame stays here. It is what checks a loaded model, whose faults could crash a GPU."""
    return _current != CPU and len(frames) > 1


@contextmanager
def using(device: str) -> Iterator[None]:
    """Compute on `device`, which is checked at once."""
    global _current
    if device not in DEVICES:
        raise UsageError(unknown("device", device, DEVICES))
    shortages = () if device == CPU else _require_gpu()
    before, _current = _current, device
    try:
        yield
    except shortages as error:
        raise InputError(
            "the GPU has too little free memory; lower --jobs, batch-frames or window-seconds, or "
            f"choose another GPU with CUDA_VISIBLE_DEVICES. PyTorch says: {error}"
        ) from None
    finally:
        _current = before


def _require_gpu() -> tuple[type[Exception]]:
    """Return what torch raises when the GPU is full."""
    import torch

    if not torch.cuda.is_available():
        cause = (
            "PyTorch finds none; check nvidia-smi and CUDA_VISIBLE_DEVICES"
            if torch.backends.cuda.is_built()
            else f"PyTorch {torch.__version__} was built without CUDA; install a build with it"
        )
        raise InputError(f"the device cuda needs an NVIDIA GPU, but {cause}, or use the device cpu")
    return (torch.OutOfMemoryError,)
