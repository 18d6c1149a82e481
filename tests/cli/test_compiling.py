import logging
import sys

from dualflat.cli.messages import explained
from dualflat.engine import precompiling


def test_compile_builds_a_module_of_kernels(run, monkeypatch):
    monkeypatch.setattr(
        precompiling, "modules_with_kernels", lambda: ["dualflat.engine.kernels.codes"]
    )
    result = run("compile --jobs 1")
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith("2 kernels are ready for the processor")


def test_compiling_is_mentioned_once(run, capfd, recwarn):
    logging.getLogger("dualflat.compiling").disabled = False
    with explained():
        for name in "first", "second":
            logging.getLogger("dualflat.compiling").info("compiling %s", name)
    assert capfd.readouterr().err.count("note: compiling") == 1


def test_a_library_that_a_lean_install_lacks_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "joblib", None)
    for name in "cli.compiling", "engine.precompiling":
        monkeypatch.delitem(sys.modules, f"dualflat.{name}", raising=False)
        monkeypatch.delattr(f"dualflat.{name}", raising=False)
    assert run("compile").err.startswith("error: this needs joblib, which is not installed")
