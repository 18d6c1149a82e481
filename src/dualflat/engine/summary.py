"""What a sweep keeps of its rows: weighted moments for each component."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.linalg import diagonal, outer


@dataclass(frozen=True, eq=False)
class Summary:
    """Moments are held about their own means, so summaries merge without cancellation."""

    count: Array  # (k,) total weight
    mean: Array  # (k, m) mean of the features
    spread: Array | None = None  # second moments, if those are summed; see `squares`

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, index: Any) -> Self:
        return self.combine(lambda values: values[index])

    @property
    def variances(self) -> Array:
        assert self.spread is not None
        if self.spread.ndim == 2:
            return self.spread
        return self.spread[..., 0] if self._is_thin else diagonal(self.spread)

    def squares(self, x: Array) -> Array:
        """x xᵀ, as the spread is kept: (k, m) variances; (k, m, m) covariances; or (k, m, 1 + r),
        for each feature's variance and then its covariances with the last r features."""
        assert self.spread is not None
        if self.spread.ndim == 2:
            return x * x
        if not self._is_thin:
            return outer(x, x)
        last = x[:, x.shape[1] + 1 - self.spread.shape[2] :]
        return np.concatenate([(x * x)[..., None], outer(x, last)], axis=2)

    @property
    def _is_thin(self) -> bool:
        return self.spread is not None and self.spread.shape[1] != self.spread.shape[2]

    def with_count(self, count: Array) -> Self:
        return type(self)(count, self.mean, self.spread)

    def merge(self, other: Self) -> Self:
        """Component by component, the summary of both sets of rows."""
        count = self.count + other.count
        share = (other.count / np.where(count > 0, count, 1))[:, None]
        mean = (1 - share) * self.mean
        mean += share * other.mean
        if self.spread is None or other.spread is None:
            return type(self)(count, mean)
        between = self.squares(other.mean - self.mean)
        share = share if self.spread.ndim == 2 else share[:, None]
        spread = (1 - share) * (self.spread + share * between) + share * other.spread
        return type(self)(count, mean, spread)

    def arrays(self) -> list[Array]:
        return [self.count, self.mean, *[self.spread] * (self.spread is not None)]  # type: ignore[list-item]

    def combine(self, function: Callable[..., Array], *others: Self) -> Self:
        """Apply a function to corresponding arrays of several summaries."""
        spreads = [summary.spread for summary in (self, *others)]
        return type(self)(
            function(self.count, *(other.count for other in others)),
            function(self.mean, *(other.mean for other in others)),
            None if self.spread is None else function(*spreads),
        )
