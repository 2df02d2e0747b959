import inspect
from typing import Any

import hypermath

project = "hypermath"
copyright = "2026, the hypermath maintainers"
release = hypermath.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.doctest",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx-mathjax-offline",
]
exclude_patterns = ["_build", "tables"]
html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["tables.css"]
html_title = "hypermath"
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the aliases for arrays expand to whole paragraphs
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
doctest_global_setup = """
import os
import tempfile

import matplotlib
from torch import manual_seed as _seed  # each page must import what it uses

_start, _scratch = os.getcwd(), tempfile.TemporaryDirectory()
os.chdir(_scratch.name)  # for the files that examples write
matplotlib.use("Agg")
_seed(0)
"""
doctest_global_cleanup = """
from matplotlib import pyplot

pyplot.close("all")
os.chdir(_start)
_scratch.cleanup()
"""


def twin_signature(
    app: Any, kind: str, name: str, subject: Any, *_: Any
) -> tuple[str, None] | None:
    """The convolutions pass their arguments on to torch's, so show those."""
    if kind != "class" or "LorentzConv" not in name:
        return None
    parameters = inspect.signature(subject.__bases__[-1]).parameters.values()
    shown = ", ".join(str(p.replace(annotation=p.empty)) for p in parameters)
    return f"({shown}, *, manifold)", None


def setup(app: Any) -> None:
    app.connect("autodoc-process-signature", twin_signature)
