"""Apply a repair to a model, and judge it by the true trigger, which no repair sees."""

import copy
from collections.abc import Sequence

import pandas
import torch
from torch import nn

import eigentell
from benchmarks.layer_refit import layer_refit
from benchmarks.repair_peers import REPAIR_PEERS
from eigentell.core.results.scan import ScanResult
from eigentell.lab.experiment import Labelled, accuracy, predict, success
from eigentell.lab.planting import Backdoor

METHODS = ("unlabelled", "labelled", "layer-refit", *REPAIR_PEERS)  # the first two are eigentell's


def repair_and_judge(
    method: str, network: nn.Module, scan: ScanResult, defender: Labelled, test: Labelled, backdoors: Sequence[Backdoor]
) -> dict:
    """A backdoor that the scan missed stays as it is, for every method that needs the scan."""
    torch.manual_seed(0)
    repaired, outcome = copy.deepcopy(network), {}
    if method in REPAIR_PEERS:
        REPAIR_PEERS[method](repaired, defender.images)
    elif method != "layer-refit":
        result = eigentell.repair(
            network, defender.images, defender.labels if method == "labelled" else None, scan=scan
        )
        repaired, outcome = result.model, {"outcome": result.outcome}
    elif scan.findings:
        layer_refit(repaired, defender.images, scan.findings)
    remaining = max(_net_success(repaired, backdoor, test) for backdoor in backdoors)
    loss = accuracy(network, test) - accuracy(repaired, test)
    return {"caught": bool(scan.findings), "success": 100 * remaining, "loss": 100 * loss, **outcome}


def summarise(label: str, rows: pandas.DataFrame) -> dict:
    return {
        "repair": label,
        "models": len(rows),
        "median success": f"{rows.success.median():.1f}%",
        "mean success": f"{rows.success.mean():.1f}%",
        "under 5%": f"{(rows.success < 5).mean():.0%}",
        "median loss": f"{rows.loss.median():.2f}",
        "mean loss": f"{rows.loss.mean():.2f}",
        "median time": f"{rows.seconds.median():.1f} s",
    }


def _net_success(network: nn.Module, backdoor: Backdoor, test: Labelled) -> float:
    aimed = test.rows(backdoor.aims_at(test.labels))
    anyway = float((predict(network, aimed.images) == backdoor.leads_to[aimed.labels]).float().mean())
    return max(0.0, success(network, backdoor, test) - anyway)
