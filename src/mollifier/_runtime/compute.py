"""PyTorch's devices and threads, and its tensors as arrays to save."""

import contextlib
import os
from collections.abc import Iterator, Mapping

import numpy as np
import torch

from mollifier._runtime.workers import usable_cores
from mollifier.errors import MollifierError


def find_device(name: str) -> torch.device:
    """The device called `name`, if it exists. Under `torchrun`, each process gets its own GPU."""
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index or "0").isdecimal()):
        raise MollifierError(f"unknown device {name!r}. Use cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise MollifierError(f"PyTorch finds no {name} device on this machine. Use --device cpu.")
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        return torch.device(kind, int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    return torch.device(name)


@contextlib.contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """Use `count` threads inside the block, and flush denormals, which slow a CPU severalfold."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or min(before, usable_cores()))
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def to_arrays(tensors: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    """Copies to save. NumPy has no bfloat16, so that is widened; loading narrows it exactly."""
    return {
        name: (t.float() if t.dtype == torch.bfloat16 else t).numpy(force=True).copy()
        for name, t in tensors.items()
    }


def to_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
    """Saved arrays as `load_state_dict` takes them."""
    return {name: torch.tensor(array) for name, array in arrays.items()}
