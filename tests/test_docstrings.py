"""Everything public has a numpydoc docstring, and every docstring's example runs."""

import doctest
import inspect
import re
import runpy
import sys
from pathlib import Path
from types import ModuleType

import pytest
from matplotlib import pyplot

import dualflat

agree = runpy.run_path(str(Path(__file__).parents[1] / "scripts/outputs.py"))["agree"]


def _public(package):
    for name in package.__all__:
        value = getattr(package, name)
        if isinstance(value, ModuleType):
            yield from _public(value) if package is dualflat else ()
        elif callable(value):
            yield f"{package.__name__}.{name}", value


PUBLIC = dict(_public(dualflat))
EXAMPLES = {  # conftest.py has imported every module
    example.name: example
    for name, module in sorted(sys.modules.items())
    if name.startswith("dualflat.") and ">>>" in inspect.getsource(module)
    for example in doctest.DocTestFinder().find(module, globs={})
    if example.examples
}


class _RoundingChecker(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        return super().check_output(want, got, optionflags) or agree(want, got)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    report = []
    runner = doctest.DocTestRunner(_RoundingChecker(), verbose=False, optionflags=doctest.ELLIPSIS)
    failed, _ = runner.run(EXAMPLES[name], out=report.append)
    pyplot.close("all")
    assert not failed, "".join(report)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_has_parameters_results_and_an_example(name):
    value = PUBLIC[name]
    parts = re.split(r"^([A-Z][\w ]+)\n-{3,}\n", inspect.cleandoc(value.__doc__ or ""), flags=re.M)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    assert ">>>" in sections.get("Examples", ""), "no example"
    if isinstance(value, type) and issubclass(value, BaseException):
        return
    signature = inspect.signature(value)
    headings = re.findall(r"^(\S[^:\n]*)", sections.get("Parameters", ""), flags=re.M)
    described = set(re.findall(r"\w+", " ".join(headings)))
    if not issubclass(value if isinstance(value, type) else object, tuple):  # fields are Attributes
        assert not set(signature.parameters) - described, "parameters that are not described"
    if not isinstance(value, type) and signature.return_annotation not in (None, "None"):
        assert "Returns" in sections
