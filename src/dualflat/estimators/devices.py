"""Where an estimator works. PyTorch is imported only once a device is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

from dualflat.engine.rows import Rows
from dualflat.engine.sources.source import Source
from dualflat.numeric.arrays import Array, is_tensor
from dualflat.numeric.messages import InputError, Setting


def device_for(setting: Any, X: Any = None) -> Any:
    """The `Device` that a setting names, or else the one that X is on. None is the host."""
    if hasattr(setting, "holding"):  # one that a call has made for all its chunks
        return setting
    is_host = setting is None or (isinstance(setting, str) and setting == "cpu")
    if is_host and not is_tensor(X):
        return None
    if find_spec("torch") is None:
        needs = " needs PyTorch; install dualflat with its extra [torch]"
        raise InputError(Setting("device", setting), needs)
    from dualflat.device.backend import TorchDevice
    from dualflat.device.hardware import named

    place = X.device if setting is None else named(setting)
    # A tensor in the host's own memory loses nothing by being worked on there.
    return TorchDevice(place, is_quiet=is_host and place.type == "cpu")


def is_dense_tensor(X: Any) -> bool:
    """Whether X is rows that a device can work on, and whose answers are tensors."""
    return is_tensor(X) and X.ndim > 1 and X.numel() > 0 and "sparse" not in str(X.layout)


def tensor_source(device: Any, X: Any, weights: Any) -> Source | None:
    if not is_dense_tensor(X):
        return None
    from dualflat.device.tensors import Tensors

    return Tensors(X.detach(), weights, device)


def like_tensor(tensor: Any, values: Any) -> Any:
    """An answer, as a tensor on the same device."""
    from dualflat.device.tensors import answer_for

    return answer_for(tensor, values)


def answers(setting: Any, question: Callable[[Rows], Array], rows: Rows, width: int = 1) -> Array:
    """`question(rows)`, which has up to `width` entries for each row."""
    device = None if setting is None or rows.remote is not None else device_for(setting)
    return question(rows) if device is None else device.answers(question, rows, width)


@dataclass(frozen=True)
class DensityOn:
    """A mixture's answers, worked out on a device."""

    setting: Any
    density: Any
    k: int

    def labels(self, rows: Rows) -> Array:
        return answers(self.setting, self.density.labels, rows)

    def posteriors(self, rows: Rows) -> Array:
        return answers(self.setting, self.density.posteriors, rows, self.k)

    def log_densities(self, rows: Rows, hard: bool = False) -> Array:
        return answers(self.setting, partial(self.density.log_densities, hard=hard), rows)
