"""geoopt's functions of a curvature ``k``. Asking for one gives the method that replaces it."""

from ..._lacking import as_methods, each, explain_missing

_METHODS = as_methods(
    "PoincareBall(c=-k)",
    "antipode dist dist0 dist2plane egrad2rgrad expmap expmap0 geodesic geodesic_unit gyration "
    "inner inv_sproj lambda_x logmap logmap0 mobius_add mobius_coadd mobius_cosub mobius_fn_apply "
    "mobius_fn_apply_chain mobius_matvec mobius_pointwise_mul mobius_scalar_mul mobius_sub norm "
    "sproj weighted_midpoint",
    mobiusify="mobius_fn_apply",
    parallel_transport="transp",
    parallel_transport0="transp0",
    parallel_transport0back="transp0back",
    project="projx",
)
_SCALARS = each(
    "tanh artanh arsinh tan_k artan_k sin_k arsin_k",
    "use torch.tanh, atanh, sinh or asinh, as in torch.tanh(x * c.sqrt()) / c.sqrt() with c = -k",
)

__getattr__ = explain_missing(__name__, _METHODS | _SCALARS)
