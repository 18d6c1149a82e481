"""A tensor that NumPy's operators and functions accept, so that each formula is written once.

Nothing reaches the host unasked. A conversion to an array is a TypeError, and so is a function
that is not listed here or in `functions`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special
from torch import Tensor

from dualflat.device.hardware import Hardware
from dualflat.numeric.arrays import Array, Remote, on_host

FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # by NumPy's; each takes the hardware first

_SAME_NAMES = (
    "add subtract multiply divide negative square sqrt exp expm1 log log1p log2 logaddexp sin cos "
    "tanh arccos arctan floor ceil reciprocal hypot maximum minimum fmax fmin isnan isinf "
    "isfinite absolute less less_equal greater greater_equal not_equal logical_and logical_or "
    "logical_not bitwise_and bitwise_or remainder matmul"
)
_UFUNCS = {getattr(np, name): getattr(torch, name) for name in _SAME_NAMES.split()} | {
    np.equal: torch.eq,
    np.power: torch.pow,
    np.invert: torch.bitwise_not,
    np.vecdot: torch.linalg.vecdot,
    special.expit: torch.sigmoid,
    special.logit: torch.logit,
    special.log_expit: torch.nn.functional.logsigmoid,
    special.gammaln: torch.lgamma,
}


def _method(function: Any) -> Any:
    return lambda self, *args, **options: function(self, *args, **options)


class DeviceArray(NDArrayOperatorsMixin, Remote):
    """Where a device has no float64, `rest` is what float32 has rounded off the values. Only a
    subtraction uses it, which is how rows keep their digits about any centre."""

    def __init__(self, tensor: Tensor, device: Any, rest: Tensor | None = None) -> None:
        self.tensor, self.device, self.rest = tensor, device, rest

    @classmethod
    def of(cls, values: Any, device: Hardware, is_pinned: bool = False) -> "DeviceArray":
        if isinstance(values, DeviceArray):
            return values
        rest = None
        if not device.has_doubles and getattr(values, "dtype", None) == np.float64:
            with np.errstate(all="ignore"):
                rest = device.put(np.nan_to_num(values - values.astype("f4"), posinf=0, neginf=0))
        return cls(device.put(values, is_pinned), device, rest)

    def to_host(self) -> Array:
        values = on_host(self.tensor)
        if self.device.has_doubles or values.dtype.kind != "f":
            return values
        return values.astype(float) + (0 if self.rest is None else on_host(self.rest))

    def viewed(self, view: Callable[[Tensor], Tensor]) -> "DeviceArray":
        """After a function that only rearranges entries."""
        rest = None if self.rest is None else view(self.rest)
        return DeviceArray(view(self.tensor), self.device, rest)

    def __array__(self, *args: Any, **options: Any) -> Array:
        raise TypeError("this needs an array on the host")

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return np

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in FUNCTIONS:
            return NotImplemented
        found = FUNCTIONS[function](self.device, *args, **options)
        return DeviceArray(found, self.device) if isinstance(found, Tensor) else found

    def __array_ufunc__(
        self, ufunc: Any, method: str, *inputs: Any, out: Any = None, order: Any = None
    ) -> Any:
        if method != "__call__" or ufunc not in _UFUNCS:
            return NotImplemented
        if out is not None and not isinstance(out[0], DeviceArray):
            return NotImplemented
        # NumPy's own rules give the types. PyTorch's would make float32 of whole numbers.
        kinds = [type(x) if type(x) in (int, float) else np.result_type(x) for x in inputs]
        is_small = any(own in (np.uint8, np.int8, np.int16) for own in kinds)
        if is_small:  # in whose range a number that they are compared with may not be
            kinds = [np.dtype(int) if own is int else own for own in kinds]
        dtypes = map(self.device.dtype, ufunc.resolve_dtypes((*kinds, None)))
        tensors = [tensor_of(x, self.device).to(t) for x, t in zip(inputs, dtypes, strict=False)]
        found = _UFUNCS[ufunc](*tensors)
        if ufunc is np.subtract and not self.device.has_doubles:
            first, second = (DeviceArray.of(x, self.device).rest for x in inputs)
            found = found + ((0 if first is None else first) - (0 if second is None else second))
        if out is None:
            return DeviceArray(found, self.device)
        out[0][...] = found
        return out[0]

    def __getitem__(self, index: Any) -> "DeviceArray":
        index = self._index(index)
        return self.viewed(lambda tensor: tensor[index])

    def __setitem__(self, index: Any, values: Any) -> None:
        index = self._index(index)
        self.tensor[index] = tensor_of(values, self.device).to(self.tensor.dtype)
        if self.rest is not None:
            self.rest[index] = 0

    def _index(self, index: Any) -> tuple[Any, ...]:
        return tuple(
            tensor_of(own, self.device) if isinstance(own, np.ndarray | DeviceArray) else own
            for own in (index if isinstance(index, tuple) else (index,))
        )

    def __len__(self) -> int:
        return len(self.tensor)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __float__(self) -> float:
        return float(self.tensor)

    def __int__(self) -> int:
        return int(self.tensor)

    shape = property(lambda self: tuple(self.tensor.shape))
    ndim = property(lambda self: self.tensor.ndim)
    size = property(lambda self: self.tensor.numel())
    dtype = property(lambda self: np.dtype(str(self.tensor.dtype).removeprefix("torch.")))
    T = property(lambda self: self.viewed(lambda t: t.permute(tuple(range(t.ndim))[::-1])))

    def astype(self, dtype: Any, copy: bool = True) -> "DeviceArray":
        return self.viewed(lambda tensor: tensor.to(self.device.dtype(dtype), copy=copy))

    def copy(self) -> "DeviceArray":
        return self.viewed(torch.clone)

    def reshape(self, *shape: Any) -> "DeviceArray":
        return self.viewed(lambda tensor: tensor.reshape(*shape))

    def ravel(self) -> "DeviceArray":
        return self.reshape(-1)

    sum, mean, min, max = map(_method, (np.sum, np.mean, np.min, np.max))
    any, all, argmin, argmax = map(_method, (np.any, np.all, np.argmin, np.argmax))
    argsort, clip, take = map(_method, (np.argsort, np.clip, np.take))


def tensor_of(values: Any, device: Hardware) -> Tensor:
    return values.tensor if isinstance(values, DeviceArray) else device.put(values)


def version_of(function: Any) -> Any:
    """Register what a single-dispatch function of the host's does with a DeviceArray."""
    return function.register(DeviceArray)
