"""Time the top 10 eigenpairs of the input Hessian against peers: python -m benchmarks.curvature DATA

Every route works on the same 1,000 CIFAR-10 test images and network. Residuals are all measured afterwards with one
plain product, relative to the largest eigenvalue.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from curvlinops import GGNLinearOperator, HessianLinearOperator
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import nn

import eigentell
from eigentell.lab.datasets import read_split
from eigentell.lab.experiment import run_experiment
from eigentell.lab.recipe import Recipe

TOP, IMAGES, PEER_BATCH, TOLERANCE = 10, 1000, 250, 1e-3


class Offset(nn.Module):
    """curvlinops differentiates in parameters, so the offset to the inputs becomes one."""

    def __init__(self, network, shape):
        super().__init__()
        self.network, self.offset = network, nn.Parameter(torch.zeros(shape))

    def forward(self, images):
        return self.network(images + self.offset)


def curvlinops_operator(kind, network, images, labels):
    model = Offset(network, images.shape[1:]).eval()
    batches = list(zip(images.split(PEER_BATCH), labels.split(PEER_BATCH), strict=True))
    return kind(model, nn.CrossEntropyLoss(), [model.offset], batches, check_deterministic=False).to_scipy()


def retained_graph_operator(network, images, labels):
    offset = torch.zeros(images.shape[1:], requires_grad=True)
    losses = (
        nn.functional.cross_entropy(network(batch + offset), answers, reduction="sum")
        for batch, answers in zip(images.split(PEER_BATCH), labels.split(PEER_BATCH), strict=True)
    )
    (gradient,) = torch.autograd.grad(sum(losses) / len(images), offset, create_graph=True)

    def multiply(vector):
        direction = torch.from_numpy(vector).float().view_as(offset)
        return torch.autograd.grad(gradient, offset, direction, retain_graph=True)[0].flatten().numpy()

    return LinearOperator((offset.numel(),) * 2, multiply, dtype=np.float32)


def compare(activation, training, test):
    network = run_experiment(Recipe(activation=activation, rate=0, epochs=3, twin=False), training, test, "cpu").network
    network.requires_grad_(False)
    problem = network, test.images[:IMAGES], test.labels[:IMAGES]

    def ours():  # eigsh stops at about a third of its tolerance, measured this way
        result = eigentell.spectrum(*problem, top=TOP, tolerance=TOLERANCE / 3, device="cpu")
        return result.eigenvalues, result.eigenvectors.reshape(TOP, -1)

    def with_eigsh(operator):
        values, vectors = eigsh(operator, TOP, which="LA", tol=TOLERANCE, v0=np.ones(operator.shape[0], np.float32))
        return values[::-1], vectors.T[::-1].copy()

    routes = {
        "eigentell": ours,
        "plain retained graph": lambda: with_eigsh(retained_graph_operator(*problem)),
        "curvlinops Gauss-Newton": lambda: with_eigsh(curvlinops_operator(GGNLinearOperator, *problem)),
        "curvlinops Hessian": lambda: with_eigsh(curvlinops_operator(HessianLinearOperator, *problem)),
    }
    if activation != "relu":  # the Gauss-Newton matrix is then another matrix
        del routes["curvlinops Gauss-Newton"]
    eigentell.spectrum(network, test.images[:16])  # imports and warms up
    judge = retained_graph_operator(*problem)
    for name, route in routes.items():
        started = time.perf_counter()
        values, vectors = route()
        seconds = time.perf_counter() - started
        residual = max(np.linalg.norm(judge @ v - value * v) for value, v in zip(values, vectors, strict=True))
        print(f"| {activation} | {name} | {seconds:.2f} s | {values[0]:.5g} | {residual / values[0]:.0e} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--activations", nargs="+", default=["relu", "gelu"])
    options = parser.parse_args()
    data = options.data
    split = read_split(data / "cifar10-train.npz", data / "cifar10-test.npz")
    print("| Network | Route | Time | First eigenvalue | Residual |\n|---|---|---|---|---|")
    for activation in options.activations:
        compare(activation, *split)


if __name__ == "__main__":
    main()
