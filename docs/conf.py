"""Sphinx's settings, for `make docs`."""

import re

project = "dualflat"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", "dualflat", False
default_role = "literal"
myst_heading_anchors = 3
napoleon_use_param, napoleon_custom_sections = False, [("Attributes", "params_style")]
autodoc_member_order, autodoc_typehints = "bysource", "none"
autodoc_inherit_docstrings, autodoc_preserve_defaults = False, True

_NOT_FORMULAS = "Family", "Distribution", "CustomFamily", "Product"
_INTERNAL = re.compile(r"\b(Rows|Params|Chunk|Source)\b")
_MARKUP = re.compile(r"(`[^`]*`)|\||(?<=[a-z])_\b")


def _is_skipped(app, what, name, member, skip, options):
    """scikit-learn documents its own methods, and those on the engine's types are not for users."""
    function = getattr(member, "fget", getattr(member, "func", member))
    module = str(getattr(function, "__module__", ""))
    if module.startswith("sklearn") or name.endswith("_request"):
        return True
    owner, _, _ = str(getattr(function, "__qualname__", "")).rpartition(".")
    is_formula = owner and ".families." in module and owner not in _NOT_FORMULAS
    if is_formula or name == "offset":
        return True
    types = "" if isinstance(member, type) else str(getattr(function, "__annotations__", ""))
    return skip or bool(_INTERNAL.search(types))


def _escaped(app, what, name, member, options, lines):
    """Outside backticks and examples, |x| and n_iter_ are plain text and not reStructuredText."""
    is_example = False
    for i, line in enumerate(lines):
        is_example = line.lstrip().startswith(">>>") or (is_example and bool(line.strip()))
        if not is_example:
            lines[i] = _MARKUP.sub(lambda found: found[1] or "\\" + found[0], line)


def setup(app):
    app.connect("autodoc-skip-member", _is_skipped)
    app.connect("autodoc-process-docstring", _escaped)
