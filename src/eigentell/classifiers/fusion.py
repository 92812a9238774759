"""Changes that make a private copy of a network faster, and leave what it computes alone."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights


@torch.no_grad()
def fold_batch_norms(network: nn.Module, run: Callable[[], object]) -> None:
    """Merge each BatchNorm into the convolution that feeds it. `run` calls the network, to see which that is."""
    produced: list[tuple[Tensor, nn.Conv2d]] = []
    pairs: dict[nn.BatchNorm2d, nn.Conv2d] = {}
    calls: Counter[nn.Module] = Counter()

    def watch(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls[module] += 1
        if type(module) is nn.Conv2d:
            produced[:] = [(output, module)]
        elif type(module) is nn.BatchNorm2d and produced:
            tensor, convolution = produced[0]
            if tensor is inputs[0] and module.running_var is not None:
                pairs[module] = convolution

    hooks = [module.register_forward_hook(watch) for module in network.modules()]
    run()
    for hook in hooks:
        hook.remove()
    folded = {norm: conv for norm, conv in pairs.items() if calls[norm] == calls[conv] == 1}
    for norm, conv in folded.items():
        assert norm.running_mean is not None and norm.running_var is not None
        conv.weight, conv.bias = fuse_conv_bn_weights(
            conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
    for name, module in list(network.named_modules(remove_duplicate=False)):
        if module in folded:
            network.set_submodule(name, nn.Identity())


def cast_to_bfloat16(network: nn.Module) -> None:
    """Round to bfloat16 once, where autocast would do it on every call."""
    for module in network.modules():
        if type(module) in (nn.Conv2d, nn.Linear):
            module.bfloat16()
