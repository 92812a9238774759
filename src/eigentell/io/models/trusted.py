"""Formats that can run code as they load: TorchScript, `.pt2` and whole pickled models. They need the user's trust."""

import io
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

from eigentell.core.errors import InputError, explained
from eigentell.io.models.copying import copy_network
from eigentell.io.models.foreign import Foreign, Layout, is_close
from eigentell.io.models.model import Model

TRACED_BATCH = 7
RESHAPES = ("aten.view", "aten.reshape", "aten._unsafe_view")


def format_with_code(path: Path) -> str | None:
    """A pickle is not told by its looks: the loader that runs no code refuses it."""
    if not zipfile.is_zipfile(path):
        return None
    with explained(f"{path} is truncated or not a model"), zipfile.ZipFile(path) as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist()}
    return (
        "TorchScript"
        if "constants.pkl" in names
        else "an exported program"
        if names & {"archive_format", "serialized_exported_program.json"}
        else None
    )


def load_trusted(path: Path, kind: str | None) -> Model:
    """`kind` is from `format_with_code`, and None for a pickle."""
    with explained(f"Cannot load {path}"), warnings.catch_warnings(action="ignore"):
        model = _pickled(path) if kind is None else _scripted(path) if kind == "TorchScript" else _exported(path)
    return Model(model[0], str(path), framing=model[1], export=model[2], files=(path,))


Loaded = tuple[nn.Module, Any, Callable[[nn.Module], dict[str, bytes]]]


def _pickled(path: Path) -> Loaded:
    content = torch.load(path, map_location="cpu", weights_only=False)
    found = {
        key: value
        for key, value in (content.items() if isinstance(content, dict) else [(None, content)])
        if isinstance(value, nn.Module)
    }
    if len(found) != 1:
        raise InputError(
            f"{path} holds {len(found)} whole models, not one. For weights alone, name their network with --arch."
        )
    ((key, network),) = found.items()
    return network, None, lambda edited: _saved(path, torch.save, edited if key is None else content | {key: edited})


def _scripted(path: Path) -> Loaded:
    def export(edited: Any) -> dict[str, bytes]:
        return _saved(path, torch.jit.save, edited.script)

    return _Script(torch.jit.load(path, map_location="cpu").eval()), None, export


def _exported(path: Path) -> Loaded:
    program = torch.export.load(path)
    graph = program.module()
    (example,) = (node.meta["val"] for node in graph.graph.nodes if node.op == "placeholder")
    batch, *sides = (extent if isinstance(extent, int) else None for extent in example.shape)
    layout = Layout.of(sides, path)
    network = Foreign(graph, layout, batch)
    with torch.no_grad():
        free = Foreign(_with_free_batch(program.module(), batch), layout)
        if is_close(free, probe := layout.probe(3), network(probe).numpy()):
            network = free

    def export(edited: Any) -> dict[str, bytes]:
        fresh, weights = torch.export.load(path), edited.inner.state_dict()
        for name, value in fresh.state_dict.items():
            value.data = weights.get(name, value).detach().cpu().contiguous()
        return _saved(path, torch.export.save, fresh)

    return network, layout.framing, export


class _Script(nn.Module):
    """Runs TorchScript as a traced graph on the same weights, in which each layer can be seen and so edited."""

    def __init__(self, script: nn.Module) -> None:
        super().__init__()
        self.script = script
        self.graphs: dict[torch.Size, fx.GraphModule | None] = {}

    def forward(self, images: torch.Tensor) -> Any:
        if images.shape[1:] not in self.graphs:
            self.graphs[images.shape[1:]] = self._traced(images)
        graph = self.graphs[images.shape[1:]]
        return (
            self.script(images)
            if graph is None
            else graph(list(self.script.state_dict(keep_vars=True).values()), images)
        )

    def __deepcopy__(self, memo: object) -> "_Script":
        twin = _Script(copy_network(self.script))
        for weight in twin.script.parameters():
            weight.detach_()
        twin.graphs = self.graphs
        return twin

    def _traced(self, images: torch.Tensor) -> fx.GraphModule | None:
        """None where a trace does not compute what the script does."""
        script, weights = self.script, list(self.script.state_dict(keep_vars=True).values())
        sample = torch.rand(TRACED_BATCH, *images.shape[1:], generator=torch.Generator().manual_seed(0)).to(images)
        try:
            with (
                torch.no_grad(),
                torch._C.DisableTorchFunction(),
                torch.jit.optimized_execution(False),
                warnings.catch_warnings(action="ignore"),
            ):
                graph = _with_free_batch(
                    make_fx(lambda _, inputs: script(inputs), pre_dispatch=True)(weights, sample), TRACED_BATCH
                )
                other = images[:3].detach().clone()
                return graph if is_close(_Call(partial(graph, weights)), other, script(other).cpu().numpy()) else None
        except Exception:
            return None


class _Call(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = function


def _with_free_batch(graph: fx.GraphModule, batch: int | None) -> fx.GraphModule:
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


def _saved(path: Path, save: Callable[[Any, io.BytesIO], object], content: Any) -> dict[str, bytes]:
    with warnings.catch_warnings(action="ignore"):
        save(content, buffer := io.BytesIO())
    return {f"model{path.suffix.lower()}": buffer.getvalue()}
