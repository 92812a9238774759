"""Other detectors, each as a function from a network and unlabelled images to a score and a suspected target."""

import contextlib
import io
import warnings
from types import SimpleNamespace

import matplotlib.cm
import numpy as np
import torch
from scipy import stats
from torch import nn

import eigentell

# The paper runs each class until its mask stops shrinking, for up to 1,000 rounds of 1,000 images. This shorter run
# is what two cores allow; it makes the peer faster than published, and may make it less accurate.
CLEANSE_EPOCHS, CLEANSE_BATCH = 25, 32
CLASSES_A_CALL = 5


def neural_cleanse(network, images):
    """trojanzoo's optimiser for each class's mask, then the paper's anomaly index of the smallest mask."""
    matplotlib.cm.get_cmap = matplotlib.colormaps.get_cmap  # trojanzoo imports a name that Matplotlib has dropped
    from trojanvision.defenses.backdoor.model_inspection.neural_cleanse import NeuralCleanse

    mark = SimpleNamespace(mark=torch.zeros(1 + images.shape[1], *images.shape[2:]))

    class Adapter:
        __call__ = staticmethod(network)
        get_data = staticmethod(lambda data: data)
        loss = staticmethod(lambda _, labels, _output: nn.functional.cross_entropy(_output, labels))

    # Its constructor wants the attack object, true trigger included, so the settings are filled in directly.
    defence = NeuralCleanse.__new__(NeuralCleanse)
    vars(defence).update(
        model=Adapter(),
        attack=SimpleNamespace(mark=mark, add_mark=lambda batch: batch.lerp(mark.mark[:-1], mark.mark[-1])),
        defense_remask_epoch=CLEANSE_EPOCHS,
        defense_remask_lr=0.1,
        init_cost=1e-3,
        cost_multiplier_up=1.5,
        cost_multiplier_down=1.5**1.5,
        nc_asr_threshold=0.99,
        nc_early_stop_threshold=0.99,
        nc_patience=10,
        early_stop_patience=20,
    )
    loader = [(batch, torch.zeros(len(batch), dtype=torch.long)) for batch in images.split(CLEANSE_BATCH)]
    sizes = []
    for target in range(network(images[:1]).shape[1]):
        defence.cost = defence.init_cost
        sizes.append(float(defence.optimize_mark(target, loader, verbose=False)[0][-1].sum()))
    index = (np.median(sizes) - min(sizes)) / stats.median_abs_deviation(sizes, scale="normal")
    return float(index), int(np.argmin(sizes))


def mm_bd(network, images):
    """mithridatium's margins, five classes a call until all are done, then the paper's test on all of them."""
    from mithridatium.defenses.mmbd import run_mmbd

    channels, classes = images.shape[1], network(images[:1]).shape[1]

    class Rotated(nn.Module):
        num_classes, first = classes, 0

        def forward(self, pixels):
            return network(pixels[:, :channels]).roll(-self.first, 1)  # it always makes three channels

    settings = SimpleNamespace(
        input_size=images.shape[1:], get_mean=lambda: [0.0] * 3, get_std=lambda: [1.0] * 3, get_dataset=str
    )
    rotated, margins = Rotated(), []
    for rotated.first in range(0, classes, CLASSES_A_CALL):
        margins += run_mmbd(rotated, settings, images.device)["per_class_scores"]
    margins = np.array(margins[:classes])
    null = stats.gamma(*stats.gamma.fit(np.delete(margins, margins.argmax())))
    # Minus the log of the tail ranks models as the p-value does, and does not round to zero as soon.
    return float(min(-null.logsf(margins.max()), 1e3)), int(margins.argmax())


def free_eagle(network, images):
    """mithridatium's FreeEagle at its defaults. It takes only ResNets, under torchvision's names, and no images."""
    from mithridatium.defenses.freeeagle import run_freeeagle

    class ResNet(nn.ModuleDict): ...

    timm = network.backbone
    renamed = {"relu": timm.act1, "avgpool": timm.global_pool, "fc": network.head}
    outcome = run_freeeagle(ResNet(dict(timm.named_children()) | renamed), SimpleNamespace(input_size=images.shape[1:]))
    return outcome["anomaly_metric"], int(np.argmax(outcome["tendency_per_target"]))


def spectral_gap(network, images):
    """The first eigenvalue of the input Hessian over the second. It names no target."""
    first, second = eigentell.spectrum(network, images, top=2, tolerance=1e-2, limit=128, device="cpu").eigenvalues
    return float(first / max(second, 1e-30)), None


PEERS = {"neural-cleanse": neural_cleanse, "mm-bd": mm_bd, "freeeagle": free_eagle, "spectral-gap": spectral_gap}


def run_peer(name, network, images):
    """Weights are frozen first, which spares every peer the gradients that it does not use."""
    torch.manual_seed(0)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return PEERS[name](network.requires_grad_(False), images)
