"""Scan several models, on the engine that runs sweeps."""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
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
    started, names = time.perf_counter(), list(dict.fromkeys(map(str, sources)))
    outcomes: dict[str, Any] = {}
    with progress.stage(f"Scanning {len(names)} models", len(names)) as advance:

        def run(chosen: list[str]) -> bool:
            try:
                for name, outcome in run_jobs(partial(_attempt, scanner), chosen, workers, ray):
                    outcomes[name] = outcome
                    advance()
            except BrokenExecutor:
                return False
            return True

        if not run(names):  # a crash takes every worker with it, so the rest go one at a time
            for name in [name for name in names if name not in outcomes]:
                if not run([name]):
                    outcomes[name] = "Its scan crashed, or was killed for lack of memory."
    entries = [_entry(at, name, outcomes[name]) for at, name in enumerate(names, 1)]
    counts = Counter("could not be scanned" if entry.error else entry.verdict.replace("-", " ") for entry in entries)
    return BatchResult(
        verdict=next(verdict for verdict in WORST_FIRST if any(entry.verdict == verdict for entry in entries)),
        summary=f"Of {len(entries)} models: {', '.join(f'{count} {outcome}' for outcome, count in counts.items())}.",
        score=max((entry.result.score for entry in entries if entry.result), default=0),
        models=entries,
        **run_facts(started, seed, device, workers=workers, ray=ray),
    )


def _attempt(scanner: Scanner, source: str) -> Any:
    try:
        return scanner(source)
    except (Exception, SystemExit) as error:
        return describe_error(error)


def _entry(position: int, name: str, outcome: Any) -> Entry:
    folder = f"{position}-{re.sub(r'[^A-Za-z0-9._-]', '_', Path(name).name)[:60]}"
    return (
        Entry(model=name, folder=folder, error=outcome)
        if isinstance(outcome, str)
        else Entry(model=name, folder=folder, result=outcome)
    )
