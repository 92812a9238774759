"""Choose the cheapest exact route to a Hessian's top eigenpairs, and take it."""

import torch
from torch import Tensor

from eigentell.core import progress
from eigentell.core.errors import InputError
from eigentell.core.results.spectrum import Curvature, Density, Matrix, Method
from eigentell.curvature.affine import AffineHessian
from eigentell.curvature.factor import GaussNewtonFactor, fits_in_memory
from eigentell.curvature.lanczos import block_lanczos
from eigentell.curvature.objective import Objective
from eigentell.curvature.probe import Form, probe_form
from eigentell.curvature.products import StreamedHessian

Operator = AffineHessian | GaussNewtonFactor | StreamedHessian

MAX_FACTOR_RANK = 128  # past this, a backward pass for each class costs more than Lanczos does
STREAMED_BLOCK = 2
STORED_TOLERANCE = 1e-5  # products with a stored factor are cheap, so they are taken further
MAX_TOP = 100


def analyse(objective: Objective, top: int, tolerance: float, seed: int, rank: int | None = None) -> Curvature:
    """With `rank`, the Gauss-Newton matrix of each input's `rank` likeliest rival classes stands in for the Hessian."""
    generator = torch.Generator().manual_seed(seed)
    origin = objective.origin()
    if not 1 <= top <= min(MAX_TOP, origin.numel()):
        raise InputError(f"top must be from 1 to {min(MAX_TOP, origin.numel())}, not {top}.")
    if not 0 < tolerance < 1:
        raise InputError(f"The tolerance must lie between 0 and 1, not {tolerance}.")
    with progress.stage("Measuring curvature"):
        operator, matrix, method = _choose(objective, origin.numel(), rank, generator)

        def multiply(vectors: Tensor) -> Tensor:
            products = operator(vectors)
            if not products.isfinite().all():
                raise InputError("The model's outputs or gradients are NaN or infinite on some of the images.")
            return products

        block = STREAMED_BLOCK
        if method != "block-lanczos":
            block, tolerance = max(top, 8), min(tolerance, STORED_TOLERANCE)
        pairs = block_lanczos(multiply, origin.flatten(), top, block, tolerance, generator)
    return Curvature(
        matrix=matrix,
        method=method,
        eigenvalues=pairs.values.numpy(),
        eigenvectors=pairs.vectors.view(top, *origin.shape).cpu().numpy(),
        residuals=pairs.residuals.numpy(),
        converged=pairs.converged,
        density=Density(nodes=pairs.nodes.numpy(), weights=pairs.weights.numpy()),
        mean_gradient=operator.mean_gradient.view(origin.shape).cpu().numpy(),
        images=objective.count,
    )


def _choose(
    objective: Objective, size: int, rank: int | None, generator: torch.Generator
) -> tuple[Operator, Matrix, Method]:
    if objective.weights:
        if rank is not None:
            raise InputError("A rank applies only to the Hessian in the inputs.")
        return StreamedHessian(objective), "hessian", "block-lanczos"
    full_rank = objective.loss.rank(objective.outputs(objective.sample()[:1].clone()).shape[1])
    if rank is not None:
        if rank < 1 or not fits_in_memory(objective.count * (rank := min(rank, full_rank)), size):
            raise InputError("The rank must be at least 1, and rank × images × values an image at most 2²⁷.")
        return GaussNewtonFactor(objective, rank), "gauss-newton", "truncated-factor" if rank < full_rank else "factor"
    form = probe_form(objective, generator)
    if form is Form.AFFINE and fits_in_memory(full_rank, max(size, full_rank)):
        return AffineHessian(objective), "hessian", "closed-form"
    if form is not Form.CURVED and full_rank <= MAX_FACTOR_RANK and fits_in_memory(objective.count * full_rank, size):
        return GaussNewtonFactor(objective, full_rank), "hessian", "factor"
    return StreamedHessian(objective), "hessian", "block-lanczos"
