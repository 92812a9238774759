"""Catch a network's features: what its last linear map reads."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

LINEAR_MAPS = {F.linear, torch.conv2d, torch.matmul, Tensor.matmul, Tensor.__matmul__}


class LastLayerInputs(TorchFunctionMode):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count
        self.inputs: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in LINEAR_MAPS and args and len(args[0]) == self.count:
            self.inputs = args[0].mean((2, 3)) if args[0].ndim == 4 else args[0].flatten(1)
        return func(*args, **(kwargs or {}))
