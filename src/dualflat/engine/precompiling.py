"""Compiling every kernel in advance, as for a container image."""

import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import joblib

from dualflat.numeric import compiled

_PACKAGE = Path(__file__).parents[1]


class Built(NamedTuple):
    """The kernels of one module."""

    n_kernels: int
    folder: str | None  # of their cache, if there is one that can be written to
    processor: str


def modules_with_kernels() -> list[str]:
    """Found by reading, since other modules import libraries that a lean install lacks."""
    files = (file for file in _PACKAGE.rglob("*.py") if file != Path(__file__))
    return sorted(
        ".".join(file.relative_to(_PACKAGE.parent).with_suffix("").parts)
        for file in files
        if f"from {compiled.__name__} import" in file.read_text("utf-8")
    )


def build_module(name: str) -> Built:
    from dualflat.numeric import native

    importlib.import_module(name)
    own = [kernel.build() for kernel in compiled.KERNELS if kernel.module == name]
    return Built(len(own), own[0].stats.cache_path if own else None, native.target())


def build_all(modules: list[str], n_jobs: int) -> Iterator[Built]:
    """Numba compiles on one thread, so processes share the modules, each with its own files."""
    pool = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    return (built for built in pool(map(joblib.delayed(build_module), modules)) if built.n_kernels)
