"""Copies of a kernel that see other globals: compiled helpers, or interpreted ones."""

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

HELPERS: dict[Any, dict[str, Any]] = {}  # each function that only kernels call, and its options


def is_helper(value: Any) -> bool:
    return isinstance(value, FunctionType) and value in HELPERS


class Rebinder:
    """Copies functions so that each helper they call is `convert(its copy, its options)`."""

    def __init__(
        self, convert: Callable[[Any, dict[str, Any]], Any], overrides: Mapping[str, Any]
    ) -> None:
        self._convert, self._overrides = convert, overrides
        self._namespaces: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}
        self._helpers: dict[Any, Any] = {}

    def copy(self, function: Any) -> Any:
        known = self._namespace(function.__globals__)
        return FunctionType(function.__code__, known, function.__name__, function.__defaults__)

    def _namespace(self, original: dict[str, Any]) -> dict[str, Any]:
        if id(original) not in self._namespaces:
            own = original | dict(self._overrides)
            self._namespaces[id(original)] = own, original  # which keeps its id from reuse
            for name, value in list(own.items()):
                if is_helper(value):
                    own[name] = self._helper(value)
        return self._namespaces[id(original)][0]

    def _helper(self, function: Any) -> Any:
        copy = self.copy(function)  # this converts its whole module, perhaps including itself
        if function not in self._helpers:
            self._helpers[function] = self._convert(copy, HELPERS[function])
        return self._helpers[function]
