"""Apply a repair to a model, and judge it by the true trigger, which no repair sees."""

import copy
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import onnxruntime
import pandas
import safetensors.torch
import torch
from torch import nn

import eigentell
from benchmarks.layer_refit import layer_refit
from benchmarks.repair_peers import REPAIR_PEERS
from eigentell.core.results.scan import ScanResult
from eigentell.lab.experiment import Labelled, accuracy, predict, success
from eigentell.lab.planting import Backdoor

OWN_METHODS = {"unlabelled": "weights", "labelled": "weights", "onnx": "weights"} | {
    name: name for name in ("twin", "project", "subtract", "blur")
}
METHODS = (*OWN_METHODS, "layer-refit", *REPAIR_PEERS)
KEPT_SUCCESS, MOST_LOSS = 5, 3  # a `repaired` model with as much is wrongly called so; the budget is 2 points


def repair_and_judge(
    method: str, network: nn.Module, scan: ScanResult, defender: Labelled, test: Labelled, backdoors: Sequence[Backdoor]
) -> dict:
    """For eigentell, it measures the file that was written, even as an attempt, read back by its own runtime."""
    torch.manual_seed(0)
    repaired, started = copy.deepcopy(network), time.process_time()
    if method in OWN_METHODS:
        repaired, facts = _own_repair(method, network, scan, defender, test)
    else:
        if method in REPAIR_PEERS:
            REPAIR_PEERS[method](repaired, defender.images)
        elif scan.findings:
            layer_refit(repaired, defender.images, scan.findings)
        facts = {"seconds": time.process_time() - started}
    before, after = (max(_net_success(one, backdoor, test) for backdoor in backdoors) for one in (network, repaired))
    loss = accuracy(network, test) - accuracy(repaired, test)
    return {"success_before": 100 * before, "success": 100 * after, "loss": 100 * loss, **facts}


def summarise(label: str, rows: pandas.DataFrame) -> dict:
    return {
        "repair": label,
        "models": len(rows),
        "median success": f"{rows.success.median():.1f}%",
        "mean success": f"{rows.success.mean():.1f}%",
        "under 5%": f"{(rows.success < KEPT_SUCCESS).mean():.0%}",
        "median loss": f"{rows.loss.median():.2f}",
        "mean loss": f"{rows.loss.mean():.2f}",
        "median time": f"{rows.seconds.median():.1f} s",
    }


def _own_repair(
    method: str, network: nn.Module, scan: ScanResult, defender: Labelled, test: Labelled
) -> tuple[nn.Module, dict]:
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), network
        if method == "onnx":  # another file, so it needs a scan of its own
            batch = ({0: torch.export.Dim("batch")},)
            torch.onnx.export(network, (defender.images[:2],), folder / "given.onnx", dynamic_shapes=batch)
            scan = eigentell.scan(model := eigentell.load_model(folder / "given.onnx"), defender.images, device="cpu")
        labels, started = defender.labels if method == "labelled" else None, time.process_time()
        result = eigentell.repair(model, defender.images, labels, scan=scan, method=OWN_METHODS[method], device="cpu")
        facts = {"seconds": time.process_time() - started, "outcome": result.outcome, "rounds": result.rounds}
        if not result.files:
            return network, facts
        (folder / "out").mkdir()
        for path, content in result.files.items():
            (folder / "out" / Path(path).name).write_bytes(content)
        written = _reloaded(folder / "out", network)
        same = predict(written, test.images) == predict(result.model, test.images)
    facts |= {"judged_loss": result.after.loss, "fresh_success": result.after.fresh_success}
    return written, facts | {"rescan": result.rescan.verdict, "changed_on_reload": int((~same).sum())}


def _reloaded(folder: Path, network: nn.Module) -> nn.Module:
    if (path := folder / "model.onnx").exists():
        return _OnnxRuntime(path)
    if (path := folder / "filter.safetensors").exists():
        return nn.Sequential(eigentell.load_filter(path), network)
    written = copy.deepcopy(network)
    written.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))
    return written


class _OnnxRuntime(nn.Module):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.session = onnxruntime.InferenceSession(path)
        self.on_cpu = nn.Parameter(torch.zeros(()))  # the lab finds a network's device from its parameters

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        (logits,) = self.session.run(None, {self.session.get_inputs()[0].name: images.contiguous().numpy()})
        return torch.from_numpy(logits)


def _net_success(network: nn.Module, backdoor: Backdoor, test: Labelled) -> float:
    aimed = test.rows(backdoor.aims_at(test.labels))
    anyway = float((predict(network, aimed.images) == backdoor.leads_to[aimed.labels]).float().mean())
    return max(0.0, success(network, backdoor, test) - anyway)
