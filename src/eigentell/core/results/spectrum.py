"""The result of `spectrum`."""

from typing import Literal

from eigentell.core.record import Numbers, Packed, Record, Result, Subject

Matrix = Literal["hessian", "gauss-newton"]
Method = Literal["closed-form", "factor", "truncated-factor", "block-lanczos"]


class Density(Record):
    """The share `weights[i]` of all eigenvalues lies near `nodes[i]`."""

    nodes: Numbers
    weights: Numbers


class Profile(Record):
    """The mean loss after each step along a unit direction, and the parabola closest to it."""

    steps: Numbers
    losses: Numbers
    fit: tuple[float, float, float]  # constant, slope and second derivative
    r_squared: float
    images: int


class Curvature(Record):
    matrix: Matrix
    method: Method
    eigenvalues: Numbers  # most positive first
    eigenvectors: Packed  # one a row: C×H×W for inputs, flat for weights
    residuals: Numbers  # the length of Hv − λv
    converged: bool
    density: Density
    mean_gradient: Packed
    images: int


class SpectrumResult(Result, Curvature):
    kind: Literal["spectrum"] = "spectrum"
    subject: Subject
    wrt: Literal["inputs", "weights"]
    loss: Literal["cross-entropy", "squared-error"]
    labels: Literal["given", "predicted"]
    profile: Profile
