"""ONNX classifiers, converted to PyTorch by onnx2pytorch and checked against onnxruntime."""

import copy
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from eigentell.core.errors import InputError, explained, import_extra
from eigentell.io.lfs import refuse_lfs_pointer
from eigentell.io.models.foreign import Foreign, Layout, Shared, is_close
from eigentell.io.models.model import Model
from eigentell.io.models.other_kinds import not_a_classifier
from eigentell.io.outputs import files_written_by

UNSUPPORTED = {"Loop", "Scan", "If"}  # their inner graphs could run without end, or hide operators
MAX_NUMBERS = 2**31


def load_onnx(path: Path, output: str | None = None) -> Model:
    onnx, runtime, converter = (import_extra(name, "onnx") for name in ("onnx", "onnxruntime", "onnx2pytorch"))
    with explained(f"{path} is not a readable ONNX model"):
        original = onnx.load(path, load_external_data=False)
        _refuse_unsupported(original, path)
        locations = {
            entry.value
            for tensor in original.graph.initializer
            for entry in tensor.external_data
            if entry.key == "location"
        }
        for file in filter(lambda file: file.name in locations, path.parent.iterdir()):
            refuse_lfs_pointer(file)
        onnx.load_external_data_for_model(original, str(path.parent))
        _unshare_weights(original)
        layout, batch = _input_of(original, path)
    with explained(f"onnxruntime cannot run {path}"):
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        probe = layout.probe(3 if batch is None else batch * -(-3 // batch))
        feed = layout.arrange(probe).numpy()
        names = [one.name for one in session.get_outputs()]
        parts = np.split(feed, len(feed) // (batch or len(feed)))
        answers = [session.run(None, {session.get_inputs()[0].name: part}) for part in parts]

    def converted(graph: Any, chunk: int | None) -> Foreign:
        for node in graph.graph.node:  # exporters spell out this default, which the converter does not know
            for attribute in [one for one in node.attribute if one.name == "training_mode" and not one.i]:
                node.attribute.remove(attribute)
        with explained(f"{path} cannot be converted"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.filterwarnings("error", "No explicit conversion")  # it would guess at a function of that name
            inner = converter.ConvertModel(graph)
        inner.onnx_model = Shared(_without_weights(graph))
        return Foreign(inner, layout, chunk, names).eval()

    network = converted(copy.deepcopy(original), batch)
    with explained(f"{path} cannot be converted"):
        network.choose(output)
    expected = np.concatenate([answer[names.index(network.output)] for answer in answers])
    if batch is not None:
        free = converted(_with_free_batch(original, batch), None)
        free.output, network.mapped = network.output, True
        if is_close(free, probe, expected):
            network = free
        else:
            network.mapped = is_close(network, probe, expected)
    if not is_close(network, probe, expected):
        raise InputError(
            f"{path} gives other outputs in PyTorch than in onnxruntime, so a scan of it would mean nothing."
        )
    export = partial(_export, original, _sources(original, network), bool(locations), network.output)
    return Model(
        network,
        str(path),
        framing=layout.framing,
        export=export,
        files=(path, *(path.parent / name for name in locations)),
    )


def _refuse_unsupported(model: Any, path: Path) -> None:
    onnx = import_extra("onnx")
    for node in model.graph.node:
        name = f"{node.domain}.{node.op_type}".lstrip(".")
        if node.op_type == "NonMaxSuppression":
            raise not_a_classifier(path, "an object detector")
        if node.domain == "ai.onnx.ml":
            raise not_a_classifier(path, f"a classical model, as from scikit-learn, with the operator {node.op_type}")
        if node.domain not in ("", "ai.onnx") or not onnx.defs.has(node.op_type) or node.op_type in UNSUPPORTED:
            raise InputError(f"{path} uses the operator {name}, which is not supported.")
        if "Quantize" in node.op_type or node.op_type.startswith("QLinear") or node.op_type.endswith("Integer"):
            raise InputError(
                f"{path} uses the operator {name}, which has no gradient. Give the model from before quantising."
            )
    if sum(np.prod(tensor.dims, dtype=float) for tensor in model.graph.initializer) > MAX_NUMBERS:
        raise InputError(f"{path} has more than the limit of {MAX_NUMBERS:,} weights.")


def _unshare_weights(model: Any) -> None:
    """An exporter stores equal weights once, with Identity nodes for the rest. The converter would not see those."""
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "Identity" and node.input[0] in stored]:
        twin = graph.initializer.add()
        twin.CopyFrom(stored[node.input[0]])
        twin.name = node.output[0]
        graph.node.remove(node)


def _input_of(model: Any, path: Path) -> tuple[Layout, int | None]:
    """How it takes images, and its batch size if that is fixed."""
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value.type.tensor_type for value in model.graph.input if value.name not in weights]
    if len(inputs) != 1 or inputs[0].elem_type != import_extra("onnx").TensorProto.FLOAT:
        raise InputError(f"{path} must have one input, of float32 images.")
    batch, *sides = (extent.dim_value if extent.dim_value > 0 else None for extent in inputs[0].shape.dim)
    return Layout.of(sides, path), batch


def _with_free_batch(model: Any, batch: int) -> Any:
    """An export at one batch size writes that size into its reshapes. Free it there."""
    helper, model = import_extra("onnx").numpy_helper, copy.deepcopy(model)
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    fixed = set(constants)
    for at, node in enumerate(graph.node):
        if fixed.issuperset(node.input):
            fixed.update(node.output)
        elif node.op_type == "Reshape" and node.input[1] in constants:
            shape = helper.to_array(constants[node.input[1]]).copy()
            if len(shape) and shape[0] == batch:
                shape[0], node.input[1] = 0 if -1 in shape else -1, f"free_batch_{at}"
                graph.initializer.append(helper.from_array(shape, node.input[1]))
                del node.attribute[:]
    return model


def _without_weights(model: Any) -> Any:
    bare = type(model)()
    bare.graph.node.extend(model.graph.node)
    return bare


def _sources(model: Any, network: nn.Module) -> dict[str, list[tuple[str, bool]]]:
    """For each weight in PyTorch, the initializers that hold the same numbers, and whether transposed."""
    helper, found = import_extra("onnx").numpy_helper, dict[str, list[tuple[str, bool]]]()
    stored = {tensor.name: helper.to_array(tensor) for tensor in model.graph.initializer if len(tensor.dims) > 1}
    for name, weight in network.named_parameters():
        ours = weight.detach().numpy()
        forms = [(False, ours), *[(True, ours.T)] * (ours.ndim == 2)]
        found[name] = [
            (key, turned)
            for key, theirs in stored.items()
            for turned, form in forms
            if theirs.size == form.size and np.array_equal(theirs.ravel(), form.ravel())
        ][:1]
    return found


def _export(
    original: Any, sources: dict[str, list[tuple[str, bool]]], external: bool, output: str, edited: nn.Module
) -> dict[str, bytes]:
    """The graph as it came, with the edited numbers in it."""
    onnx, model = import_extra("onnx"), copy.deepcopy(original)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    weights: dict[str, Tensor] = dict(edited.named_parameters())
    for name, places in sources.items():
        for key, turned in places:
            values = weights[name].detach().cpu().numpy()
            tensors[key].CopyFrom(
                onnx.numpy_helper.from_array((values.T if turned else values).reshape(tensors[key].dims), key)
            )

    def save(folder: Path) -> None:
        onnx.save(model, folder / "model.onnx", save_as_external_data=external, location="model.onnx.data")
        written = load_onnx(folder / "model.onnx", output).network
        assert isinstance(written, Foreign)
        with torch.no_grad():
            if not is_close(edited, probe := written.layout.probe(3), written(probe).numpy()):
                raise InputError("The edit could not be written back: the graph computes some of its weights.")

    return files_written_by(save)
