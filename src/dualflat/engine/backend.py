"""What the lower layers know of a device, such as a GPU. `dualflat.device` implements it."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from dualflat.numeric.arrays import Array

T = TypeVar("T")


class Clusters(Protocol):
    """Hard labels for the rows of a backend, with each cluster's sums."""

    @property
    def labels(self) -> Any:
        """A remote array."""

    @property
    def totals(self) -> Array: ...

    def relabel(self, centres: Array) -> bool:
        """Returns whether any row has changed cluster."""

    def means(self) -> Array:
        """Of the loss's statistic."""


class Backend(Protocol):
    """Holds some rows on a device, and works on them there."""

    def fold(self, work: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        """`work` gets Rows of remote arrays, and its results come to the host."""

    def clusters(self, points: Any, k: int, origin: Array, resolution: Any) -> Clusters | None:
        """None if the loss of these Points cannot be scored there. See `GroupSums` for the rest."""


class Device(Protocol):
    @property
    def has_doubles(self) -> bool: ...

    def holding(self, rows: Any) -> Backend | None:
        """For some Rows, or all of their source. None leaves them to the host."""

    def answers(self, question: Callable[[Any], Array], rows: Any, width: int) -> Array:
        """`question(rows)`, which has up to `width` entries for each row."""
