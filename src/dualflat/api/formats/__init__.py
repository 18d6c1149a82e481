"""What a model file holds: one module for each version, of which the last is also written."""

from typing import Any

from dualflat.api.formats import v1, v2, v3
from dualflat.io.archive import Record, Unavailable

_READERS = {1: v1.READERS, 2: v2.READERS, 3: v3.READERS}


def put_together(record: Record, version: int) -> Any:
    if record.kind not in _READERS[version]:
        raise Unavailable(
            f"holds a {record.kind!r:.60}, which this release lacks; upgrade dualflat"
        )
    return _READERS[version][record.kind](**record.fields)
