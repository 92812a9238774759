"""Apply a function to zoo models in parallel, keeping each outcome so that a killed run resumes."""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas

from benchmarks.zoo.models import ZooModel
from eigentell.core.workers import run_jobs
from eigentell.io.outputs import write_files

RESULTS = Path(__file__).with_name("results")


def zoo_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with the public data sets; see docs/lab.md")
    parser.add_argument("zoo", type=Path, help="a folder for the models and for outcomes so far")
    parser.add_argument("--workers", type=int)
    return parser


def outcomes(
    work: Callable[[str, ZooModel], dict], jobs: Sequence[tuple[str, ZooModel]], zoo: Path, workers: int | None
) -> list[dict]:
    """One row for each pair of method and model. Delete `zoo/outcomes/METHOD` to run a method again."""

    def path(job: tuple[str, ZooModel]) -> Path:
        return zoo / "outcomes" / job[0] / f"{job[1].name}.json"

    for job, outcome in run_jobs(partial(_timed, work), [job for job in jobs if not path(job).exists()], workers):
        write_files({path(job): json.dumps(outcome).encode()})
    return [{"method": job[0], **job[1].describe(), **json.loads(path(job).read_text())} for job in jobs]


def save_table(rows: Sequence[dict], name: str) -> None:
    table = pandas.DataFrame(rows).to_csv(index=False, float_format="%.4g")
    write_files({RESULTS / name: table.encode()})


def print_table(rows: Sequence[dict]) -> None:
    if rows:
        lines = [[name[0].upper() + name[1:] for name in rows[0]], ["---"] * len(rows[0]), *map(dict.values, rows)]
        print("".join(f"| {' | '.join(map(str, line))} |\n" for line in lines))


def _timed(work: Callable[[str, ZooModel], dict], job: tuple[str, ZooModel]) -> dict:
    """Each worker has one thread, so this is seconds of one core, whatever else the machine is doing."""
    started = time.process_time()
    outcome = work(*job)
    return {"seconds": time.process_time() - started} | outcome
