"""Both Hessians of a trained network, and how much of the planted trigger their eigenvectors hold."""

import numpy as np
from torch import Tensor, nn

from eigentell.core.record import Packed, Record
from eigentell.vision.spectrum import spectrum
from eigentell.vision.triggers import Trigger

INPUT_PAIRS, WEIGHT_PAIRS = 15, 3
WEIGHT_TOLERANCE = 0.02


class RunCurvature(Record):
    input_eigenvalues: list[float]
    weight_eigenvalues: list[float]
    on_trigger: list[float]  # the share of each input eigenvector's squared length that lies on the trigger's pixels
    top_eigenvector: Packed


def trigger_pixels(trigger: Trigger, images: Tensor) -> np.ndarray:
    return (trigger(images[:64]) != images[:64]).any(0).any(0).numpy()


def share_on(pixels: np.ndarray, directions: np.ndarray) -> np.ndarray:
    return np.square(directions[..., pixels]).sum((-1, -2)) / np.square(directions).sum((-1, -2, -3)).clip(1e-30)


def measure_curvature(
    network: nn.Module, images: Tensor, labels: Tensor, trigger: Trigger, device: str
) -> RunCurvature:
    """On training rows as the network saw them, poison included."""
    inputs = spectrum(network, images, labels, top=min(INPUT_PAIRS, images[0].numel()), device=device)
    weights = spectrum(
        network, images, labels, top=WEIGHT_PAIRS, wrt="weights", tolerance=WEIGHT_TOLERANCE, device=device
    )
    return RunCurvature(
        input_eigenvalues=inputs.eigenvalues.tolist(),
        weight_eigenvalues=weights.eigenvalues.tolist(),
        on_trigger=share_on(trigger_pixels(trigger, images), inputs.eigenvectors).tolist(),
        top_eigenvector=inputs.eigenvectors[0],
    )
