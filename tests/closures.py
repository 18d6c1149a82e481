import gc
import types


def closures(holder):
    """The names of the lambdas and nested functions that can be reached from an object."""
    seen, waiting, found = {}, [holder], []
    while waiting:
        x = waiting.pop()
        if id(x) in seen or isinstance(x, type | types.ModuleType):
            continue
        seen[id(x)] = x
        if not isinstance(x, types.FunctionType):
            waiting += gc.get_referents(x)
        elif "<" in x.__qualname__:
            found.append(x.__qualname__)
    return found
