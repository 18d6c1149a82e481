"""NumPy's functions in PyTorch, as far as the formulas for rows use them."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dualflat.device.array import FUNCTIONS, DeviceArray, tensor_of, version_of
from dualflat.device.hardware import Hardware
from dualflat.numeric import ratios, special


def _stands_for(*functions: Any) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        FUNCTIONS.update(dict.fromkeys(functions, function))
        return function

    return register


@_stands_for(np.result_type)
def _result_type(_: Any, *values: Any) -> Any:
    return np.result_type(*(x.dtype if isinstance(x, DeviceArray) else x for x in values))


def _alike(device: Hardware, values: Sequence[Any]) -> list[Tensor]:
    dtype = device.dtype(_result_type(device, *values))
    return [tensor_of(x, device).to(dtype) for x in values]


def _made(make: Any, device: Hardware, /, shape: Any, dtype: Any = float, **_: Any) -> Tensor:
    return make(shape, dtype=device.dtype(dtype or float), device=device.place)


def _joined(join: Any, device: Hardware, parts: Any, *axis: int, **named: int) -> Tensor:
    return join(_alike(device, parts), *map(operator.index, (*axis, *named.values())))


def _reduced(
    reduce: Any,
    _: Any,
    x: DeviceArray,
    axis: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Tensor:
    if axis == () or (initial is not None and (axis is not None or keepdims)):
        raise NotImplementedError
    if initial is not None:
        return reduce(torch.cat(_alike(x.device, [x.ravel(), np.array([initial])])))
    if axis is None:
        return reduce(x.tensor).reshape((1,) * x.ndim * keepdims)
    return reduce(x.tensor, axis, keepdims)


def _argmax(x: Tensor, *axis: Any) -> Tensor:
    return (x.byte() if x.dtype is torch.bool else x).argmax(*axis)


def _argmin(x: Tensor, *axis: Any) -> Tensor:
    return (x.byte() if x.dtype is torch.bool else x).argmin(*axis)


for _name in "empty", "zeros", "ones":
    FUNCTIONS[getattr(np, _name)] = functools.partial(_made, getattr(torch, _name))
for _name in "concatenate", "stack", "hstack", "vstack", "column_stack":
    FUNCTIONS[getattr(np, _name)] = functools.partial(_joined, getattr(torch, _name))
for _name, _own in {
    "sum": torch.sum,
    "mean": torch.mean,
    "min": torch.amin,
    "max": torch.amax,
    "any": lambda x, *axis: x.bool().any(*axis),
    "all": lambda x, *axis: x.bool().all(*axis),
    "argmin": _argmin,
    "argmax": _argmax,
}.items():
    FUNCTIONS[getattr(np, _name)] = functools.partial(_reduced, _own)

FUNCTIONS |= {
    np.arange: lambda device, stop: torch.arange(stop, device=device.place),
    np.shape: lambda _, x: x.shape,
    np.ndim: lambda _, x: x.ndim,
    np.astype: lambda _, x, dtype: x.astype(dtype),
    np.atleast_1d: lambda _, x: x.viewed(torch.atleast_1d),
    np.argsort: lambda _, x: x.tensor.argsort(stable=True),
    np.flatnonzero: lambda _, x: x.tensor.flatten().nonzero()[:, 0],
    np.count_nonzero: lambda _, x, axis=None: x.tensor.count_nonzero(axis),
    np.nan_to_num: lambda _, x: x.tensor.nan_to_num(),
    np.clip: lambda _, x, low, high: np.minimum(np.maximum(x, low), high),
    np.isin: lambda device, x, among: torch.isin(*_alike(device, [x, among])),
    np.einsum: lambda device, formula, *values: torch.einsum(formula, *_alike(device, values)),
}


@_stands_for(np.asarray, np.ascontiguousarray)
def _as_array(device: Hardware, values: Any, dtype: Any = None) -> DeviceArray:
    x = DeviceArray.of(values, device)
    return x if dtype is None else x.astype(dtype, copy=False)


@_stands_for(np.where)
def _where(device: Hardware, condition: Any, chosen: Any, other: Any) -> Tensor:
    return torch.where(tensor_of(condition, device), *_alike(device, [chosen, other]))


@_stands_for(np.take)
def _take(device: Hardware, x: Any, places: Any, axis: Any = None, mode: str = "raise") -> Tensor:
    x, places = tensor_of(x, device), tensor_of(places, device)
    if axis is None:
        x, axis = x.flatten(), 0
    if mode == "wrap":
        raise NotImplementedError
    places = places.clamp(0, x.shape[axis] - 1) if mode == "clip" else places
    return x[(slice(None),) * (axis % x.ndim) + (places,)]


@_stands_for(np.bincount)
def _bincount(device: Hardware, codes: DeviceArray, weights: Any, length: int) -> Any:
    if weights is None:
        return torch.bincount(codes.tensor, minlength=length)
    # A GPU's own count would add the weights in no fixed order.
    each, totals = torch.arange(length, device=device.place)[:, None], device.put(np.zeros(length))
    step = max(1, device.entries // length)
    for own, terms in zip(codes.tensor.split(step), weights.tensor.split(step), strict=True):
        totals += (own == each).to(terms.dtype) @ terms
    return totals


# The host's versions of these are compiled loops.


@version_of(special.log_factorial)
def _log_factorial(x: Any) -> Any:
    return DeviceArray(torch.lgamma((x + 1.0).tensor), x.device)


@version_of(special.gamma_excess)
def _gamma_excess(a: Any) -> Any:
    near = _log_factorial(a - 1) - a * np.log(a) + a
    far = special.HALF_LOG_TWO_PI - 0.5 * np.log(a) + inspect.unwrap(special.stirling_series)(a)
    return np.where(a < special.ASYMPTOTIC, near, far)


@version_of(ratios.relative_entropy)
def _relative_entropy(p: Any, q: Any) -> Any:
    return np.where(p == 0, q, np.where(q == 0, np.inf, p * _itakura_saito(q, p)))


@version_of(ratios.itakura_saito)
def _itakura_saito(p: Any, q: Any) -> Any:
    gap, v = (p - q) / q, (p - q) / (p + q)
    near = gap * v - 2 * inspect.unwrap(ratios.artanh_tail)(v)
    return np.where(np.abs(v) < 0.1, near, gap - np.log(p / q))
