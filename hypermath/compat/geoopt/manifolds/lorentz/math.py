"""geoopt's functions of a ``k``. Asking for one gives the method that replaces it."""

from ..._lacking import as_methods, each, explain_missing

_METHODS = as_methods(
    "Lorentz(k)",
    "dist dist0 egrad2rgrad expmap expmap0 geodesic_unit inner inner0 logmap logmap0 logmap0back "
    "norm",
    parallel_transport="transp",
    parallel_transport0="transp0",
    parallel_transport0back="transp0back",
    project="projx",
    project_polar="expmap0",
    project_u="proju",
)
_OTHERS = {
    **each("lorentz_to_poincare poincare_to_lorentz", "use hypermath.convert(x, source, target)"),
    "arcosh": "use torch.acosh",
}

__getattr__ = explain_missing(__name__, _METHODS | _OTHERS)
