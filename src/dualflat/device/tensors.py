"""A tensor as a source, which is checked, counted and sampled where it is."""

import functools
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from dualflat.device.array import DeviceArray, tensor_of, version_of
from dualflat.device.hardware import Hardware
from dualflat.device.held import Held, attempted, mapped, moved
from dualflat.device.sweeps import spans
from dualflat.engine import sampling
from dualflat.engine.kernels.survey import find_extremes
from dualflat.engine.sources.local import Sequential, Sliced, check_unnamed
from dualflat.engine.sources.marks import marked
from dualflat.engine.sources.source import Chunk, Shape, Source, in_place
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, on_host

T = TypeVar("T")
_GOLDEN = int(sampling.GOLDEN * 2**64) - 2**64  # as a signed fraction of 64 bits


class _OnHost(Sliced):
    """The rows, copied a chunk at a time, for work that needs the schema."""

    device: Any

    def __init__(self, table: Tensor, weights: Any, device: Any) -> None:
        def items() -> Iterator[Chunk]:
            device.says("reading a tensor's columns for a schema or a design")
            return Sliced.over(table, weights).items()

        super().__init__(items)
        self._table, self.device = table, device
        self.is_weighted = weights is not None

    def answers(self, question: Callable[[Any], Any], shape: Shape) -> Tensor:
        return answer_for(self._table, super().answers(question, shape))


class OnDevice(Sequential):
    """Its items are on the device, and come to the host only for work that cannot be done there."""

    def __init__(self, items: Callable[[], Iterator[Any]], device: Any) -> None:
        super().__init__(items)
        self.device: Any = device

    def _result(self, work: Callable[[Any], T], item: Any) -> T:
        return mapped(on_host, self._tried(work, item))

    def _tried(self, work: Callable[[Any], T], item: Any) -> T:
        return attempted(functools.partial(in_place, work), item, self.device)


class Tensors(OnDevice):
    def __init__(self, table: Tensor, weights: Any, device: Any) -> None:
        super().__init__(functools.partial(_chunks, table, weights, device), device)
        self._table, self._on_host = table, _OnHost(table, weights, device)
        self.is_weighted = weights is not None

    def first(self) -> Any:
        return on_host(self._table[:1])

    def converted(self, function: Callable[[Any], Any], is_costly: bool) -> Source:
        return self._on_host.converted(function, is_costly)

    def paired(self, others: Mapping[str, Any], function: Callable[[Any, Any], Any]) -> Source:
        return self._on_host.paired(others, function)

    def prepared(self, function: Callable[[Chunk], Any], is_costly: bool = False) -> Source:
        if is_costly:
            return self._on_host.prepared(function, is_costly)

        def parts(skipped: int) -> Iterator[Any]:
            for chunk in islice(self.items(), skipped, None):
                yield mapped(lambda x: moved(x, self.device), self._tried(function, chunk))

        return OnDevice(Held(parts, self.device, is_view).__iter__, self.device)

    def answers(self, question: Callable[[Any], Any], shape: Shape) -> Tensor:
        parts = [
            tensor_of(self._tried(lambda chunk: question(chunk.data), chunk), self.device)
            for chunk in self.items()
        ]
        return answer_for(self._table, torch.cat(parts))


def _chunks(table: Tensor, weights: Any, device: Any) -> Iterator[Chunk]:
    check_unnamed(weights)
    if weights is not None:
        checked = functools.partial(checks.as_weights, n_rows=len(table))
        weights = attempted(checked, _array(weights, device), device)
    step = max(1, device.entries // table.shape[1:].numel())
    for start in range(0, len(table), step):
        own = None if weights is None else moved(weights[start : start + step], device)
        yield Chunk(_array(table[start : start + step], device), own, start, None, start)


def is_view(block: Any) -> bool:
    """Whether its rows are a part of the user's own tensor."""
    rows = None if block is None else block.table.tensor
    return rows is None or rows.untyped_storage().nbytes() > rows.nbytes


def _array(values: Any, device: Any) -> DeviceArray:
    """In a type that NumPy has too."""
    if not isinstance(values, Tensor):
        return moved(checks.as_numbers(values, "sample_weight"), device)
    if values.is_floating_point() and values.itemsize < 4:
        values = values.float()
    elif not values.dtype.is_signed and values.itemsize > 1:  # on which PyTorch has few operations
        values = values.to(device.real)
    needs_rest = values.dtype is torch.float64 and not device.has_doubles
    return moved(on_host(values) if needs_rest else values, device)


def answer_for(table: Tensor, values: Any) -> Tensor:
    """On the table's device. Labels are int64, as PyTorch's own functions need them."""
    answer = Hardware(table.device).put(values)
    return answer.long() if answer.dtype is torch.int32 else answer


@version_of(sampling.uniforms)
def _uniforms(numbers: Any) -> Any:
    """In whole numbers, which wrap as the fractions do, and need no float64."""
    bits = ((numbers.tensor * _GOLDEN) >> 11) & (2**53 - 1)
    return DeviceArray(bits, numbers.device) * 2.0**-53


@version_of(marked)
def _marked(x: Any, numbers: Any) -> int:
    """Not the host's checksum, which takes the columns one after the other."""
    table = x.tensor if x.tensor.is_floating_point() else x.astype(float).tensor
    words = table.shape[1] * table.itemsize // 4
    factors = x.device.put(np.random.default_rng(0).integers(2**63, size=words) | 1)
    marks = torch.cat(
        [
            (table[span].clone().flatten().view(torch.int32).view(-1, words) * factors).sum(1)
            for span in spans(x, words)
        ]
    )
    marks = (marks ^ (marks >> 29) ^ numbers.tensor) * (_GOLDEN | 1)
    return int((marks ^ (marks >> 32)).sum()) % 2**64


@version_of(find_extremes)
def _find_extremes(x: Any, numbers: Any, scores: Array, places: Array) -> None:
    is_missing, columns = np.isnan(x), np.arange(x.shape[1])
    for kind, values in enumerate([x, -x, 0.0]):
        own = np.where(is_missing if kind == 2 else ~is_missing, values, np.inf)
        rows = own.argmin(axis=0)
        scores[:, kind] = on_host(own[rows, columns])
        places[:, kind] = np.where(scores[:, kind] < np.inf, on_host(numbers[rows]), -1)
