"""A PyTorch device, and the copying of arrays to and from it."""

import functools
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, Setting
from dualflat.numeric.warnings import HostWarning, warn

_KEPT_FREE = 0.4  # the share of a card's memory that rows leave to temporaries and other programs
_HUGE, _TINY = 1e20, 1e-37  # in float32
_LARGEST = 1e15  # whose square, and sums of many such, float32 holds


@dataclass(eq=False)
class Hardware:
    """One serves a single call of the user's, and so says each thing once."""

    place: torch.device
    is_quiet: bool = False  # about work that is left to the host
    _said: set[str] = field(default_factory=set)

    @functools.cached_property
    def has_doubles(self) -> bool:
        return has_doubles(self.place)

    @property
    def real(self) -> torch.dtype:
        return torch.float64 if self.has_doubles else torch.float32

    @functools.cached_property
    def entries(self) -> int:
        """In one temporary array: few enough for a CPU's cache, or enough to keep a GPU busy."""
        if self.place.type == "cuda":
            return torch.cuda.get_device_properties(self.place).total_memory // 512
        return 1 << (20 if self.place.type == "cpu" else 24)

    @property
    def copied_entries(self) -> int:
        """In a block that is copied, which should be one of many for copying to overlap."""
        return min(self.entries, 1 << 25)

    @property
    def block_scale(self) -> int:
        """How many times as large its blocks are as the host's."""
        return max(1, self.entries >> 21)

    @functools.cached_property
    def fuses(self) -> bool:
        """Whether Triton's kernels take the place of plain PyTorch."""
        asked = os.environ.get("DUALFLAT_KERNELS", "torch")
        if asked not in ("torch", "triton"):
            raise RuntimeError(f"DUALFLAT_KERNELS must be torch or triton, not {asked!r}")
        can_run = self.place.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"
        return asked == "triton" and can_run and self.has_doubles

    @functools.cached_property
    def multiplies_doubles(self) -> bool:
        """Whether Triton has tensor cores for float64 here, as on an A100 or an H100."""
        is_card = self.place.type == "cuda"
        return not is_card or torch.cuda.get_device_capability(self.place) in ((8, 0), (9, 0))

    def has_room(self) -> bool:
        """Whether what is on the device now may stay there."""
        if self.place.type == "mps":
            total = torch.mps.recommended_max_memory()
            return torch.mps.current_allocated_memory() < (1 - _KEPT_FREE) * total
        if self.place.type != "cuda":
            return True
        free, total = torch.cuda.mem_get_info(self.place)
        free += torch.cuda.memory_reserved(self.place) - torch.cuda.memory_allocated(self.place)
        return free > _KEPT_FREE * total

    def dtype(self, dtype: Any) -> torch.dtype:
        """For one of NumPy's."""
        own = getattr(torch, np.dtype(dtype).name)
        return self.real if own is torch.float64 else own

    def put(self, values: Any, is_pinned: bool = False) -> Tensor:
        """A tensor here, from a number, an array or a tensor."""
        if isinstance(values, Tensor):
            is_double = values.dtype is torch.float64
            return values.detach().to(self.place, self.real if is_double else None)
        values = usual(np.asarray(values))
        if values.dtype == float and not self.has_doubles:
            values = _in_single_range(values).astype(np.float32)
        if not values.ndim:  # a fill does not wait for the device, as a copy would
            return torch.full((), values.item(), dtype=self.dtype(values.dtype), device=self.place)
        values = values.copy() if min(values.strides) < 0 else values  # even on an axis of one
        tensor = torch.from_numpy(np.require(values, requirements=["C", "W"]))
        tensor = tensor.pin_memory() if is_pinned else tensor
        return tensor.to(self.place, non_blocking=self.place.type == "cuda")

    def check_range(self, values: Array) -> None:
        """Of the user's numbers, where the device has no float64."""
        sizes = np.abs(values[np.isfinite(values) & (values != 0)], dtype=float)
        if sizes.size and not (sizes.max() < _LARGEST and sizes.max() > 1 / _LARGEST):
            raise ValueError(
                f"{self.place} has only float32, which cannot square numbers of size "
                f"{sizes.max():.3g}; rescale them, or give no device"
            )

    def says(self, what: str, detail: str = "") -> None:
        """That some work is done on the host."""
        if not self.is_quiet and what not in self._said:
            self._said.add(what)
            warn(f"{what} runs on the host, and not on the device{detail}", HostWarning)


def usual(values: Array) -> Array:
    """In a type and byte order on which PyTorch has all its operations."""
    kind, size = values.dtype.kind, values.itemsize
    is_rare = (kind == "u" and size > 1) or size > 8
    return values.astype(float if is_rare else values.dtype.newbyteorder("="), copy=False)


def has_doubles(place: torch.device) -> bool:
    return place.type != "mps"


def named(device: Any) -> torch.device:
    """The device that a setting names, if this machine has it."""
    try:
        place = torch.device(device)
    except (RuntimeError, TypeError):
        wanted = " must be None or a PyTorch device, such as 'cuda', 'cuda:1' or 'mps', not "
        raise InputError(Setting("device"), wanted, repr(device), value=device) from None
    library: Any = getattr(torch, place.type, None)
    count = library.device_count() if hasattr(library, "device_count") else 0
    if (place.index or 0) >= count:
        found = f"{count} such device(s), numbered from 0" if count else "no such device"
        raise InputError(
            Setting("device", str(place)), f" is absent: PyTorch {torch.__version__} finds {found}"
        )
    # Other threads have a current device of their own.
    return torch.empty(0, device=place).device


def _in_single_range(values: Array) -> Array:
    """Bounds, and the stand-ins for infinity, keep their order and stay finite and non-zero."""
    sizes = np.abs(values)
    squeezed = _HUGE * (np.maximum(sizes, _HUGE) / _HUGE) ** 0.05
    return np.sign(values) * np.where(sizes > _HUGE, squeezed, np.maximum(sizes, _TINY))
