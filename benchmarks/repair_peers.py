"""Three published repairs, written from their papers with the published settings.

Each takes a network and unlabelled images, edits the network in place, and never sees a trigger. Where a method needs
labels, it gets the network's own answers.
"""

import copy

import torch
from torch import nn
from torch.func import functional_call
from torch.nn import functional as F


def channel_lipschitz_pruning(network, images, spread=3.0):
    """Zheng et al., 2022: silence channels whose Lipschitz bound is over `spread` deviations above the layer's mean."""
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
    with torch.no_grad():
        for layer, following in zip(layers, [*layers[1:], None], strict=False):
            if isinstance(layer, nn.Conv2d):
                bounds, silenced = torch.linalg.matrix_norm(layer.weight.flatten(2), 2), layer
                if isinstance(following, nn.BatchNorm2d) and following.num_features == layer.out_channels:
                    bounds, silenced = bounds * following.weight.abs() / following.running_var.sqrt(), following
                for weight in silenced.parameters():
                    weight[bounds > bounds.mean() + spread * bounds.std()] = 0


def adversarial_neuron_pruning(network, images, steps=2000, reach=0.4, natural=0.2, threshold=0.2):
    """Wu and Wang, 2021: learn a mask that withstands perturbed neurons, and prune those that it turns down.

    The paper masks BatchNorm; a network without any has its hidden layers masked.
    """
    modules = dict(network.named_modules())
    names = [name for name, layer in modules.items() if isinstance(layer, nn.BatchNorm2d)]
    names = names or [name for name, layer in modules.items() if isinstance(layer, nn.Conv2d | nn.Linear)][:-1]
    masks = [torch.ones(len(modules[name].weight), requires_grad=True) for name in names]
    labels = _answers(network.requires_grad_(False), images)
    training = copy.deepcopy(network).train().to(memory_format=torch.channels_last)  # its running statistics change

    def loss(rows, noises):
        changed = {}
        for name, mask, noise in zip(names, masks, noises, strict=True):
            layer = modules[name]
            changed[f"{name}.weight"] = layer.weight * (mask + noise[0]).view(-1, *[1] * (layer.weight.ndim - 1))
            if layer.bias is not None:
                changed[f"{name}.bias"] = layer.bias * (1 + noise[1])
        return F.cross_entropy(functional_call(training, changed, images[rows]), labels[rows])

    optimizer = torch.optim.SGD(masks, 0.2, 0.9)
    for _ in range(steps):
        rows = torch.randint(len(images), (128,))
        noises = [torch.empty(2, len(mask)).uniform_(-reach, reach).requires_grad_() for mask in masks]
        slopes = torch.autograd.grad(loss(rows, noises), noises)
        worst = [
            (noise.detach() + reach * slope.sign()).clamp(-reach, reach)
            for noise, slope in zip(noises, slopes, strict=True)
        ]
        optimizer.zero_grad()
        (natural * loss(rows, [torch.zeros(2, 1)] * len(masks)) + (1 - natural) * loss(rows, worst)).backward()
        optimizer.step()
        for mask in masks:
            mask.data.clamp_(0, 1)
    for name, mask in zip(names, masks, strict=True):
        modules[name].weight[mask.detach() < threshold] = 0


def fine_tuning(network, images, epochs=100):
    """SGD at a rate of 0.01 with cosine decay, for 100 epochs in batches of 256, as in BackdoorBench."""
    labels = _answers(network, images)
    network.requires_grad_().train().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for rows in torch.randperm(len(images)).tensor_split(-(-len(images) // 256)):
            optimizer.zero_grad()
            F.cross_entropy(network(images[rows]), labels[rows]).backward()
            optimizer.step()
        schedule.step()
    network.eval()


def _answers(network, images):
    with torch.no_grad():
        return network.eval()(images).argmax(1)


REPAIR_PEERS = {
    "lipschitz-pruning": channel_lipschitz_pruning,
    "neuron-pruning": adversarial_neuron_pruning,
    "fine-tuning": fine_tuning,
}
