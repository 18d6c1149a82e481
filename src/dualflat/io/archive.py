"""The model file: a zip of one JSON document and the arrays that it points to."""

import datetime
import json
import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dualflat.io.atomic import PathLike, replacing
from dualflat.numeric import interpreted

FORMAT, VERSION = "dualflat", 3
_DOCUMENT = "model.json"
_MOST_EXPANSION, _SMALL = 50, 1 << 26  # we store entries plainly, but users may zip them again
_TIMES = {kind.__name__: kind for kind in (datetime.datetime, datetime.date, datetime.time)}


class Record(NamedTuple):
    """An object, as the name of its kind and its fields."""

    kind: str
    fields: dict[str, Any]


class Unavailable(ValueError):
    """A file is sound, but this program lacks something that it needs."""


def write(path: PathLike, value: Any, as_record: Callable[[Any], Record] | None = None) -> None:
    """`as_record` takes apart each object that is no plain value, list, dict or array."""
    arrays: dict[int, tuple[str, np.ndarray]] = {}

    def encode(x: Any) -> Any:
        if isinstance(x, np.generic):
            x = x.item()
        if isinstance(x, float):
            return x if math.isfinite(x) else {"float": str(x)}
        if x is None or isinstance(x, int | str):
            return x
        if isinstance(x, list | range | set | frozenset):
            return list(map(encode, x))
        if type(x) is tuple:
            return {"tuple": list(map(encode, x))}
        if isinstance(x, dict):
            return {"dict": [[encode(key), encode(item)] for key, item in x.items()]}
        if isinstance(x, np.ndarray):
            if x.dtype == object:
                return {"objects": encode(x.ravel().tolist()), "shape": list(x.shape)}
            return {"array": arrays.setdefault(id(x), (f"arrays/{len(arrays)}.npy", x))[0]}
        for name, kind in _TIMES.items():
            if isinstance(x, kind):
                return {name: x.isoformat()}
        assert as_record is not None
        if not isinstance(record := as_record(x), Record):
            return encode(record)
        return {"kind": record.kind, "fields": {k: encode(v) for k, v in record.fields.items()}}

    document = {"format": FORMAT, "version": VERSION, "value": encode(value)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for name, array in arrays.values():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=array.nbytes > 1e9) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def read(path: PathLike, from_record: Callable[[Record, int], Any] | None = None) -> Any:
    """`from_record` is given each object, and the version of the format."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not a dualflat model file")
        try:
            with zipfile.ZipFile(file) as archive, interpreted.allowed():
                return _decoded(_document(archive, Path(path)), archive, from_record)
        except Unavailable as error:
            raise ValueError(f"{path} {error}") from None
        except ModuleNotFoundError:  # the file is sound, and the install is lean
            raise
        except Exception as error:  # zipfile, json, NumPy and our own checks each have their kinds
            raise ValueError(
                f"{path} is damaged or cut short ({type(error).__name__}: {str(error)[:200]})"
            ) from error


def _document(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    size = sum(entry.file_size for entry in archive.infolist())
    if size > max(_SMALL, _MOST_EXPANSION * path.stat().st_size):
        raise Unavailable(f"is not a dualflat model file: it unpacks to {size / 1e6:,.0f} MB")
    document = json.loads(archive.read(_DOCUMENT)) if _DOCUMENT in archive.namelist() else None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise Unavailable("is not a dualflat model file")
    if document["version"] > VERSION:
        raise Unavailable(
            f"has format version {document['version']}, and this release reads up to version "
            f"{VERSION}; upgrade dualflat"
        )
    return document


def _decoded(document: dict[str, Any], archive: zipfile.ZipFile, from_record: Any) -> Any:
    arrays: dict[str, np.ndarray] = {}

    def array(name: str) -> np.ndarray:
        if name not in arrays:
            with archive.open(name) as entry:
                arrays[name] = np.lib.format.read_array(entry, allow_pickle=False)
                if entry.read(1):  # reaching the end is also what checks the CRC
                    raise ValueError(f"{name} is longer than its shape")
        return arrays[name]

    def decode(x: Any) -> Any:
        match x:
            case list():
                return list(map(decode, x))
            case {"kind": str(kind), "fields": dict(fields)}:
                record = Record(kind, {k: decode(v) for k, v in fields.items()})
                return from_record(record, document["version"])
            case {"array": str(name)}:
                return array(name)
            case {"objects": list(items), "shape": list(shape)}:
                return np.fromiter(map(decode, items), object, len(items)).reshape(shape)
            case {"tuple": list(items)}:
                return tuple(map(decode, items))
            case {"dict": list(pairs)}:
                return {decode(key): decode(item) for key, item in pairs}
            case {"float": str(text)}:
                return float(text)
            case dict():
                ((name, text),) = x.items()
                return _TIMES[name].fromisoformat(text)
        return x

    return decode(document["value"])
