"""Scan several models, on the engine that runs sweeps."""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from eigentell.core import progress
from eigentell.core.errors import describe_error
from eigentell.core.record import run_facts
from eigentell.core.results.batch import BatchResult, Entry
from eigentell.core.verdict import Verdict
from eigentell.core.workers import run_jobs

Scanner = Callable[[str], Any]
WORST_FIRST: tuple[Verdict, ...] = ("poisoned", "inconclusive", "nothing-found")
CRASHED = "Its scan crashed, or was killed for lack of memory."


def scan_models(
    sources: Sequence[str | Path],
    scanner: Scanner,
    *,
    workers: int | None = None,
    ray: str | None = None,
    seed: int = 0,
    device: str = "auto",
) -> BatchResult:
    """`scanner` loads and scans one model, in another process. A model that fails is reported, and never passes."""
    started, folders = time.perf_counter(), report_folders(sources)
    names = list(folders)
    outcomes: dict[str, Any] = {}
    with progress.stage(f"Scanning {len(names)} models", len(names)) as advance:
        for name, outcome in run_jobs(partial(_attempt, scanner), names, workers, ray, crashed=CRASHED):
            outcomes[name] = outcome
            advance()
    entries = [_entry(name, folder, outcomes[name]) for name, folder in folders.items()]
    counts = Counter("could not be scanned" if entry.error else entry.verdict.replace("-", " ") for entry in entries)
    return BatchResult(
        verdict=next(verdict for verdict in WORST_FIRST if any(entry.verdict == verdict for entry in entries)),
        summary=f"Of {len(entries)} models: {', '.join(f'{count} {outcome}' for outcome, count in counts.items())}.",
        score=max((entry.result.score for entry in entries if entry.result), default=0),
        models=entries,
        **run_facts(started, seed, device, workers=workers, ray=ray),
    )


def report_folders(sources: Sequence[str | Path]) -> dict[str, str]:
    """Each model once, with the name of the folder that its own report gets."""
    names = enumerate(dict.fromkeys(map(str, sources)), 1)
    return {name: f"{at}-{re.sub(r'[^A-Za-z0-9._-]', '_', Path(name).name)[:60]}" for at, name in names}


def _attempt(scanner: Scanner, source: str) -> Any:
    try:
        return scanner(source)
    except (Exception, SystemExit) as error:
        return describe_error(error)


def _entry(name: str, folder: str, outcome: Any) -> Entry:
    return (
        Entry(model=name, folder=folder, error=outcome)
        if isinstance(outcome, str)
        else Entry(model=name, folder=folder, result=outcome)
    )
