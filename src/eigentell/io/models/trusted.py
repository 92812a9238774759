"""Formats that can run code as they load: TorchScript, `.pt2` and whole pickled models. They need the user's trust."""

import io
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from eigentell.core.errors import InputError, explained
from eigentell.io.models.foreign import Foreign, Layout, is_close
from eigentell.io.models.graphs import Exported, Script, with_free_batch
from eigentell.io.models.model import Model
from eigentell.io.models.origins import origin_of_network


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


def load_trusted(path: Path, kind: str | None, output: str | None) -> Model:
    """`kind` is from `format_with_code`, and None for a pickle."""
    with explained(f"Cannot load {path}"), warnings.catch_warnings(action="ignore"):
        if kind is None:
            return replace(_pickled(path), output=output)
        return replace(_scripted(path), output=output) if kind == "TorchScript" else _exported(path, output)


def _pickled(path: Path) -> Model:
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

    def export(edited: nn.Module) -> dict[str, bytes]:
        return _saved(path, torch.save, edited if key is None else content | {key: edited})

    return Model(network, str(path), export=export, files=(path,), origin=origin_of_network(network))


def _scripted(path: Path) -> Model:
    def export(edited: Any) -> dict[str, bytes]:
        return _saved(path, torch.jit.save, edited.script)

    return Model(Script(torch.jit.load(path, map_location="cpu").eval()), str(path), export=export, files=(path,))


def _exported(path: Path, output: str | None) -> Model:
    program = torch.export.load(path)
    graph = program.module()
    (example,) = (node.meta["val"] for node in graph.graph.nodes if node.op == "placeholder")
    batch, *sides = (extent if isinstance(extent, int) else None for extent in example.shape)
    layout = Layout.of(sides, path)
    network = Foreign(Exported(graph), layout, batch).choose(output)
    with torch.no_grad():
        free = Foreign(Exported(with_free_batch(program.module(), batch)), layout)
        free.output = network.output
        if is_close(free, probe := layout.probe(3), network(probe).numpy()):
            network = free

    def export(edited: Any) -> dict[str, bytes]:
        fresh, weights = torch.export.load(path), edited.inner.graph.state_dict()
        for name, value in fresh.state_dict.items():
            value.data = weights.get(name, value).detach().cpu().contiguous()
        return _saved(path, torch.export.save, fresh)

    return Model(network, str(path), framing=layout.framing, export=export, files=(path,))


def _saved(path: Path, save: Callable[[Any, io.BytesIO], object], content: Any) -> dict[str, bytes]:
    with warnings.catch_warnings(action="ignore"):
        save(content, buffer := io.BytesIO())
    return {f"model{path.suffix.lower()}": buffer.getvalue()}
