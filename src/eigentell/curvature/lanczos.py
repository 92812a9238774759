"""Block Lanczos with full reorthogonalisation and thick restarts."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

MAX_BASIS_VALUES = 2**26  # 256 MiB in float32, and as much again for the products
MAX_BASIS = 400
MAX_ROUNDS = 200


@dataclass(frozen=True)
class Eigenpairs:
    values: Tensor
    vectors: Tensor
    residuals: Tensor
    converged: bool
    # The Krylov space of a random block is also a Gauss quadrature of the spectral density, at no further cost.
    nodes: Tensor
    weights: Tensor


def block_lanczos(
    multiply: Callable[[Tensor], Tensor],
    like: Tensor,
    top: int,
    block: int,
    tolerance: float,
    generator: torch.Generator,
) -> Eigenpairs:
    """The `top` most positive eigenpairs, each with a residual of at most `tolerance` times the largest eigenvalue.

    `multiply` maps rows to rows, and `like` is any vector of the right size, type and device.

    >>> diagonal = torch.arange(-50.0, 30.0)
    >>> block_lanczos(lambda rows: rows * diagonal, diagonal, 3, 2, 1e-5, torch.Generator()).values.round().tolist()
    [29.0, 28.0, 27.0]
    """
    size = len(like)
    block = min(block, size)
    limit = min(size, max(min(MAX_BASIS, MAX_BASIS_VALUES // size), 2 * top + 2 * block))
    basis, images = like.new_empty(limit, size), like.new_empty(limit, size)
    projected = torch.zeros(limit, limit, dtype=torch.float64)
    fresh = _orthonormal(torch.randn(block, size, generator=generator).to(like), basis[:0], generator)
    used, restarted = 0, False
    for _ in range(MAX_ROUNDS):
        new = slice(used, used + len(fresh))
        basis[new], images[new], used = fresh, multiply(fresh), new.stop
        projected[new, :used] = (images[new] @ basis[:used].T).cpu()
        values, columns = torch.linalg.eigh(projected[:used, :used], UPLO="L")
        values, rotation = values.flip(0), columns.flip(1).T.to(like)
        if not restarted:
            nodes, weights = values, rotation[:, :block].square().mean(1).cpu()
        vectors = rotation[:top] @ basis[:used]
        residuals = (rotation[:top] @ images[:used] - values[:top, None].to(like) * vectors).norm(dim=1).cpu()
        converged = used == size or (used > top and bool(residuals.max() <= tolerance * values.abs().max()))
        if converged:
            break
        fresh = _orthonormal(images[new][: size - used], basis[:used], generator)
        if used + len(fresh) > limit:
            kept = (top + limit - block) // 2
            basis[:kept], images[:kept] = rotation[:kept] @ basis[:used], rotation[:kept] @ images[:used]
            projected[:kept, :kept], used, restarted = values[:kept].diag(), kept, True
    if block < top and _may_hide_repeats(values[:top], block, tolerance):
        return block_lanczos(multiply, like, top, top, tolerance, generator)
    signs = vectors.gather(1, vectors.abs().argmax(1, keepdim=True)).sign()
    return Eigenpairs(values[:top], vectors * signs, residuals, converged, nodes, weights)


def _orthonormal(rows: Tensor, basis: Tensor, generator: torch.Generator) -> Tensor:
    """Orthonormal rows outside the basis. Where the Krylov space has run out, random ones fill in."""
    rows = rows / rows.norm(dim=1, keepdim=True).clamp_min(torch.finfo(rows.dtype).tiny)
    for _ in range(2):
        columns, triangle = torch.linalg.qr((rows - rows @ basis.T @ basis).T)
        rows = columns.T
        if (spent := triangle.diagonal().abs() < 30 * torch.finfo(rows.dtype).eps).any():
            rows[spent] = torch.randn(int(spent.sum()), rows.shape[1], generator=generator).to(rows)
            return _orthonormal(rows, basis, generator)
    return rows.contiguous()


def _may_hide_repeats(values: Tensor, block: int, tolerance: float) -> bool:
    """A block of b vectors finds at most b copies of a repeated eigenvalue."""
    resolution = tolerance * values.abs().max()
    spans = values[:-block] - values[block - 1 : -1]
    return bool(((spans <= resolution) & (values[block - 1 : -1] - values[-1] > 10 * resolution)).any())
