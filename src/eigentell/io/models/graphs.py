"""Run TorchScript and exported programs as graphs of PyTorch calls, in which each layer can be seen and edited."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

from eigentell.io.models.copying import copy_network

TRACED_BATCH = 7
# Calls whose result, or its shape, tells a script something of a tensor's values.
READS = re.compile(
    r"aten\.(item|_local_scalar_dense|is_nonzero|equal|allclose"
    r"|nonzero|argwhere|where\.default|masked_select|_?unique|bincount)"
)
RESHAPES = ("aten.view", "aten.reshape", "aten._unsafe_view")


class Exported(nn.Module):
    def __init__(self, graph: fx.GraphModule) -> None:
        super().__init__()
        self.graph = graph

    def forward(self, inputs: Tensor) -> Any:
        return self.graph(inputs)

    def outside_weights(self) -> list[Tensor]:
        stored = self.graph.state_dict().keys()
        names = [str(node.target) for node in self.graph.graph.find_nodes(op="get_attr")]
        values = (fx.graph_module._get_attr(self.graph, name) for name in names if name not in stored)
        return [value for value in values if isinstance(value, Tensor)]


class Script(nn.Module):
    """The TorchScript interpreter hides its calls, so the script is traced. One that cannot be traced runs as it is."""

    def __init__(self, script: Any) -> None:
        super().__init__()
        self.script = script
        self.graphs: dict[tuple[object, ...], fx.GraphModule | None] = {}

    def forward(self, images: Tensor) -> Any:
        # One graph serves every batch size, unless that size is built into more than its reshapes.
        graph = self._graph(images, None) or self._graph(images, len(images))
        return self.script(images) if graph is None else graph(self._state(), images)

    def outside_weights(self) -> list[Tensor]:
        """Freezing turns weights into constants, and scripting keeps plain tensors as attributes."""
        graph, stored = self.script.inlined_graph, self._state()
        constants = [node.output().toIValue() for node in graph.findAllNodes("prim::Constant")]
        values = tree_leaves([constants, list(_attributes(self.script))])
        return [one for one in values if isinstance(one, Tensor) and not any(one is other for other in stored)]

    def __deepcopy__(self, memo: object) -> "Script":
        twin = Script(copy_network(self.script))
        for weight in twin.script.parameters():
            weight.detach_()
        twin.graphs = self.graphs
        return twin

    def _state(self) -> list[Tensor]:
        return list(self.script.state_dict(keep_vars=True).values())

    def _graph(self, images: Tensor, batch: int | None) -> fx.GraphModule | None:
        if (key := (batch, images.shape[1:], images.device)) not in self.graphs:
            with (
                torch._C.DisableTorchFunction(),
                torch.autocast(images.device.type, enabled=False),
                torch.jit.optimized_execution(False),
                warnings.catch_warnings(action="ignore"),
            ):
                self.graphs[key] = self._traced(images, batch)
        return self.graphs[key]

    @torch.enable_grad()  # without a gradient, a scripted transformer takes a fused path that has none
    def _traced(self, images: Tensor, batch: int | None) -> fx.GraphModule | None:
        """None where a trace does not compute what the script does."""
        generator = torch.Generator().manual_seed(0)
        sample, other = (
            torch.rand(batch or count, *images.shape[1:], generator=generator).to(images).requires_grad_().clone()
            for count in (TRACED_BATCH, 3)
        )
        try:
            # torch.jit.trace does its arithmetic on sizes in tensors, so reading a tensor's value must be allowed.
            trace = make_fx(lambda _, batch: self.script(batch), pre_dispatch=True, _error_on_data_dependent_ops=False)
            graph = trace(self._state(), sample)
            if _branches_on_images(graph) or self.script.inlined_graph.findNode("prim::tolist"):
                return None
            graph = graph if batch else with_free_batch(graph, TRACED_BATCH)
            ours, theirs = graph(self._state(), other.clone()), self.script(other)
            torch.testing.assert_close(tree_leaves(ours), tree_leaves(theirs), rtol=2e-3, atol=1e-4)
        except Exception:
            return None
        return graph


def with_free_batch(graph: fx.GraphModule, batch: int | None) -> fx.GraphModule:
    """A graph made at one batch size has that size in its reshapes and its checks. Free it there."""
    for node in list(graph.graph.nodes):
        if node.op == "call_module" and node.target == "_guards_fn":
            graph.graph.erase_node(node)
        elif str(node.target).startswith(RESHAPES) and isinstance(shape := node.args[1], list) and shape[:1] == [batch]:
            whole = list(node.meta["val"].shape) if -1 in shape and "val" in node.meta else shape
            node.args = (node.args[0], [-1, *whole[1:]])
    graph._forward_pre_hooks.clear()
    graph.recompile()
    return graph


def _branches_on_images(graph: fx.GraphModule) -> bool:
    """Whether a number was read out of the images. The trace would hold one branch, and a backdoor may be the other."""
    derived = set(graph.graph.find_nodes(op="placeholder")[-1:])
    for node in graph.graph.nodes:
        if derived.intersection(node.all_input_nodes):
            masks = str(node.target) == "aten.index.Tensor" and any(
                index is not None and index.meta["val"].dtype == torch.bool for index in node.args[1]
            )
            if masks or READS.match(str(node.target)):
                return True
            derived.add(node)
    return False


def _attributes(script: Any) -> Iterator[Any]:
    for module in script.modules():
        kinds: Any = torch._C.ConcreteModuleType.from_jit_type(module._c._type())
        yield from (module._c.getattr(name) for name in sorted(kinds.get_attributes()))
