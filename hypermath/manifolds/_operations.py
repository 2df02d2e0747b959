"""Every operation on hyperbolic space, declared once.

Each has a formula on the hyperboloid. A model without a formula of its own goes there through its
chart.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from .._engine.op import (
    ANGLES,
    COORDINATES,
    DIRECTIONS,
    FEATURES,
    MATRIX,
    NUMBER,
    NUMBERS,
    POINT,
    POINT_OR_VECTOR,
    POINTS,
    VECTOR_AT_ORIGIN,
    Op,
    vector_at,
)
from .._geometry import (
    ancestors,
    ball,
    cones,
    distance,
    exponential,
    frames,
    hyperboloid,
    metric,
    planes,
    polar,
    projection,
    radial,
    rotation,
    translation,
    transport,
)

# Distances

DIST = Op(
    "dist",
    {"x": POINT, "y": POINT},
    NUMBER,
    hyperboloid=distance.dist,
    ball=distance.ball_dist,
)
DIST2 = Op(
    "dist2",
    {"x": POINT, "y": POINT},
    NUMBER,
    hyperboloid=distance.dist2,
    ball=distance.ball_dist2,
)
DIST0 = Op(
    "dist0",
    {"x": POINT},
    NUMBER,
    hyperboloid=distance.dist0,
    ball=distance.ball_dist0,
)
DIST2PLANE = Op(
    "dist2plane",
    {"x": POINT, "p": POINT, "a": vector_at("p")},
    NUMBER,
    hyperboloid=planes.dist2plane,
    ball=planes.ball_dist2plane,
)
BUSEMANN = Op(
    "busemann",
    {"direction": FEATURES, "x": POINT},
    NUMBER,
    hyperboloid=planes.busemann,
    ball=planes.ball_busemann,
)

# The metric

INNER = Op(
    "inner",
    {"x": POINT, "u": vector_at("x"), "v": vector_at("x")},
    NUMBER,
    hyperboloid=metric.inner,
    ball=metric.ball_inner,
)
NORM2 = Op(
    "norm2",
    {"x": POINT, "u": vector_at("x")},
    NUMBER,
    method="inner",
    hyperboloid=metric.norm2,
    ball=metric.ball_norm2,
)
NORM = Op(
    "norm",
    {"x": POINT, "v": vector_at("x")},
    NUMBER,
    hyperboloid=metric.norm,
    ball=metric.ball_norm,
)
EGRAD2RGRAD = Op(
    "egrad2rgrad",
    {"x": POINT, "g": COORDINATES},
    vector_at("x"),
    hyperboloid=metric.egrad2rgrad,
    ball=metric.ball_egrad2rgrad,
)
PROJX = Op(
    "projx",
    {"x": COORDINATES},
    POINT,
    hyperboloid=metric.projx,
    ball=metric.ball_projx,
)
PROJU = Op(
    "proju",
    {"x": POINT, "v": COORDINATES},
    COORDINATES,
    hyperboloid=metric.proju,
    ball=metric.ball_proju,
)

# Maps

FROM_EUCLIDEAN = Op(
    "from_euclidean",
    {"v": FEATURES},
    POINT,
    hyperboloid=radial.exp0,
    ball=partial(radial.ball_exp0, scale=1.0),
)
EXPMAP0 = Op(
    "expmap0",
    {"v": VECTOR_AT_ORIGIN},
    POINT,
    hyperboloid=radial.exp0,
    ball=partial(radial.ball_exp0, scale=2.0),
)
TO_EUCLIDEAN = Op(
    "to_euclidean",
    {"x": POINT},
    FEATURES,
    hyperboloid=radial.log0,
    ball=partial(radial.ball_log0, scale=1.0),
)
LOGMAP0 = Op(
    "logmap0",
    {"x": POINT},
    VECTOR_AT_ORIGIN,
    hyperboloid=radial.log0,
    ball=partial(radial.ball_log0, scale=2.0),
)
EXPMAP = Op(
    "expmap",
    {"x": POINT, "v": vector_at("x")},
    POINT,
    hyperboloid=exponential.expmap,
    ball=exponential.ball_expmap,
)
LOGMAP = Op(
    "logmap",
    {"x": POINT, "y": POINT},
    vector_at("x"),
    hyperboloid=exponential.logmap,
    ball=exponential.ball_logmap,
)
LOG_AT_ORIGIN = Op(
    "log_at_origin",
    {"x": POINT, "y": POINT},
    FEATURES,
    fine_in_plane=["hyperboloid"],
    hyperboloid=translation.log_at_origin,
    ball=translation.ball_log_at_origin,
)
GEODESIC = Op(
    "geodesic",
    {"x": POINT, "y": POINT, "t": NUMBER},
    POINT,
    hyperboloid=exponential.geodesic,
    ball=exponential.ball_geodesic,
)

# Transport

TRANSP = Op(
    "transp",
    {"x": POINT, "y": POINT, "v": vector_at("x")},
    vector_at("y"),
    hyperboloid=transport.transp,
    ball=transport.ball_transp,
)
TRANSP0 = Op(
    "transp0",
    {"y": POINT, "v": VECTOR_AT_ORIGIN},
    vector_at("y"),
    hyperboloid=transport.transp0,
    ball=transport.ball_transp0,
)
TRANSP0BACK = Op(
    "transp0back",
    {"x": POINT, "v": vector_at("x")},
    VECTOR_AT_ORIGIN,
    hyperboloid=transport.transp0back,
    ball=transport.ball_transp0back,
)

# Ancestors and means

PROJECT_TO_GEODESIC = Op(
    "project_to_geodesic",
    {"p": POINT, "x": POINT, "y": POINT},
    POINT,
    fine_in_plane=["hyperboloid", "ball"],
    hyperboloid=partial(projection.project, in_ball=False, segment=False),
    ball=partial(projection.project, in_ball=True, segment=False),
)
PROJECT_TO_SEGMENT = Op(
    "project_to_segment",
    {"p": POINT, "x": POINT, "y": POINT},
    POINT,
    method="project_to_geodesic",
    fine_in_plane=["hyperboloid", "ball"],
    hyperboloid=partial(projection.project, in_ball=False, segment=True),
    ball=partial(projection.project, in_ball=True, segment=True),
)
LCA = Op(
    "lca",
    {"x": POINT, "y": POINT},
    POINT,
    hyperboloid=ancestors.lca,
    ball=ancestors.ball_lca,
)
LCA_DEPTH = Op(
    "lca_depth",
    {"x": POINT, "y": POINT},
    NUMBER,
    hyperboloid=ancestors.lca_depth,
    ball=ancestors.ball_lca_depth,
)
CENTROID = Op("centroid", {"x": POINTS, "weights": NUMBERS}, POINT)  # see _sums

# Entailment cones


def _on_polar_points(formula: Callable[..., Tensor]) -> dict[str, Any]:
    readers = {"hyperboloid": polar.of_point, "ball": polar.of_ball_point}
    return {name: partial(formula, reader) for name, reader in readers.items()}


CONE_HALF_APERTURE = Op(
    "cone_half_aperture", {"x": POINT, "k": NUMBER}, NUMBER, **_on_polar_points(cones.half_aperture)
)
EXTERIOR_ANGLE = Op(
    "exterior_angle", {"x": POINT, "y": POINT}, NUMBER, **_on_polar_points(cones.exterior_angle)
)
CONE_ENERGY = Op(
    "cone_energy", {"x": POINT, "y": POINT, "k": NUMBER}, NUMBER, **_on_polar_points(cones.energy)
)

# All pairs of two sets

CDIST = Op("cdist", {"x": POINTS, "y": POINTS}, NUMBERS, pairs_of=DIST)
PAIRWISE_LCA_DEPTH = Op(
    "pairwise_lca_depth", {"x": POINTS, "y": POINTS}, NUMBERS, pairs_of=LCA_DEPTH
)
ROUGH_CDIST, ROUGH_PAIRWISE_LCA_DEPTH = CDIST.inexact(), PAIRWISE_LCA_DEPTH.inexact()
PAIRWISE_CONE_ENERGY = Op(
    "pairwise_cone_energy", {"x": POINTS, "y": POINTS, "k": NUMBER}, NUMBERS, pairs_of=CONE_ENERGY
)
PAIRWISE_BUSEMANN = Op(
    "pairwise_busemann", {"directions": DIRECTIONS, "x": POINTS}, NUMBERS, pairs_of=BUSEMANN
)

# Möbius arithmetic

MOBIUS_ADD = Op(
    "mobius_add",
    {"x": POINT, "y": POINT},
    POINT,
    fine_in_plane=["hyperboloid"],
    hyperboloid=translation.add,
    ball=translation.ball_add,
)
MOBIUS_SCALAR_MUL = Op(
    "mobius_scalar_mul",
    {"x": POINT, "r": NUMBER},
    POINT,
    hyperboloid=radial.scalar_mul,
    ball=radial.ball_scalar_mul,
)
MOBIUS_MATVEC = Op("mobius_matvec", {"m": MATRIX, "x": POINT}, POINT)  # see _linear_maps
GIVENS = Op("givens", {"x": POINT, "angles": ANGLES}, POINT)
GYRATION = Op(
    "gyration",
    {"a": POINT, "b": POINT, "v": POINT_OR_VECTOR},
    POINT_OR_VECTOR,
    fine_in_plane=["hyperboloid"],
    hyperboloid=rotation.gyration,
    ball=rotation.ball_gyration,
)

# An optimizer's step

FRAME_GRADIENT = Op(
    "frame_gradient",
    {"parameter": POINT, "gradient": COORDINATES},
    FEATURES,
    method="step",
    hyperboloid=frames.gradient,
    ball=frames.ball_gradient,
)
FRAME_ADVANCE = Op(
    "frame_advance",
    {"parameter": POINT, "step": FEATURES},
    POINT,
    method="step",
    hyperboloid=frames.advance,
    ball=frames.ball_advance,
)
FRAME_TRANSPORT = Op(
    "frame_transport",
    {"parameter": POINT, "moved": POINT, "momentum": FEATURES},
    FEATURES,
    method="step",
    hyperboloid=frames.transport,
    ball=frames.ball_transport,
)

# What only Lorentz offers

TIME = Op("time", {"x": POINT}, NUMBER, hyperboloid=metric.time)
FROM_SPACE = Op(
    "from_space",
    {"space": FEATURES},
    POINT,
    hyperboloid=hyperboloid.as_point,
    ball=ball.as_point,  # for the layers that work on the hyperboloid
)
MINKOWSKI_INNER = Op(
    "minkowski_inner",
    {"x": COORDINATES, "y": COORDINATES},
    NUMBER,
    hyperboloid=metric.minkowski_inner,
)
MINKOWSKI_OF_POINTS = Op(
    "minkowski_of_points",
    {"x": POINT, "y": POINT},
    NUMBER,
    method="minkowski_inner",
    hyperboloid=distance.minkowski_of_points,
)
LORENTZIAN_DIST2 = Op(
    "lorentzian_dist2",
    {"x": POINT, "y": POINT},
    NUMBER,
    hyperboloid=distance.lorentzian_dist2,
)
BOOST = Op(
    "boost",
    {"x": POINT, "y": POINT},
    POINT,
    fine_in_plane=["hyperboloid"],
    hyperboloid=translation.add,
)
ROTATE = Op("rotate", {"rotation": MATRIX, "x": POINT}, POINT, hyperboloid=radial.rotate)
