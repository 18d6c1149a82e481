"""How much memory this process may use."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory() -> int:
    """In bytes: the machine's, or the limit of a container if that is smaller."""
    import psutil

    return min([psutil.virtual_memory().total, *_cgroup_limits()])


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's control group and of each above it, in either version."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        own, name = (
            Path(group.lstrip("/")),
            "memory.limit_in_bytes" if controllers else "memory.max",
        )
        for folder in own, *own.parents:
            with suppress(OSError, ValueError):  # a container sees only its own, and "max" is none
                yield int((_CGROUPS / controllers / folder / name).read_text())
