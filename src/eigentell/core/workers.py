"""Run independent jobs on local processes or on a Ray cluster."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from contextlib import chdir
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

from eigentell.core.errors import explained, import_extra

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


def run_jobs(
    work: Callable[[Job], Outcome],
    jobs: Sequence[Job],
    workers: int | None = None,
    ray: str | None = None,
    crashed: Outcome | None = None,
) -> Iterator[tuple[Job, Outcome]]:
    """Yield each job with its outcome as it finishes. `ray` is the address of a running cluster.

    `crashed` is the outcome of a job whose worker dies. Without it, a death stops all the jobs.
    """
    if not jobs:
        return iter(())
    if ray:
        return _on_ray(work, jobs, ray, crashed)
    return _on_processes(work, jobs, workers) if crashed is None else _despite_crashes(work, jobs, workers, crashed)


def _despite_crashes(
    work: Callable[[Job], Outcome], jobs: Sequence[Job], workers: int | None, crashed: Outcome
) -> Iterator[tuple[Job, Outcome]]:
    left = list(jobs)
    try:
        for job, outcome in _on_processes(work, jobs, workers):
            left.remove(job)
            yield job, outcome
    except BrokenExecutor:  # a crash takes the whole pool with it, so the rest go one at a time
        if len(jobs) == 1:
            yield jobs[0], crashed
        else:
            for job in left:
                yield from _despite_crashes(work, [job], 1, crashed)


def _on_processes(
    work: Callable[[Job], Outcome], jobs: Sequence[Job], workers: int | None
) -> Iterator[tuple[Job, Outcome]]:
    import torch

    context = multiprocessing.get_context("spawn")
    listener, alive = context.Pipe(duplex=False)
    count = min(workers or torch.get_num_threads(), len(jobs))
    # `alive` closes first, which ends the workers at once after an error or Ctrl-C, as it does after a kill.
    with ProcessPoolExecutor(count, context, _start_worker, (listener,)) as pool, alive:
        pending = {pool.submit(work, job): job for job in jobs}
        for finished in as_completed(pending):
            yield pending.pop(finished), finished.result()
        pool.shutdown()


def _start_worker(listener: Connection) -> None:
    import torch
    from threadpoolctl import threadpool_limits

    def exit_with_parent() -> None:
        listener.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(1)  # so that a result does not depend on the number of workers
    threadpool_limits(1)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _on_ray(
    work: Callable[[Job], Outcome], jobs: Sequence[Job], address: str, crashed: Outcome | None
) -> Iterator[tuple[Job, Outcome]]:
    ray = import_extra("ray")
    with explained(f"Cannot reach Ray at {address}"):
        connection = ray.init(address=address, log_to_driver=False, logging_level="error")
    with connection:
        placed = partial(_in_folder, Path.cwd(), work)
        # One retry is for a node that was lost. A job that crashes by itself would only crash again.
        needs = {"num_cpus": 1, "num_gpus": int("GPU" in ray.cluster_resources()), "max_retries": 1}
        remote = ray.remote(**needs)(lambda job: placed(job))
        pending = {remote.remote(job): job for job in jobs}
        while pending:
            (finished,), _ = ray.wait(list(pending))
            try:
                outcome = ray.get(finished)
            except ray.exceptions.RayError as error:
                if crashed is None or isinstance(error, ray.exceptions.RayTaskError):  # the job's own exception
                    raise
                outcome = crashed
            yield pending.pop(finished), outcome


def _in_folder(folder: Path, work: Callable[[Job], Outcome], job: Job) -> Outcome:
    """Work from the caller's folder, so that each relative path means the file that it means to the caller.

    A node that lacks the folder works from an empty one, where such a path fails and cannot find some other file.
    """
    with tempfile.TemporaryDirectory() as empty, chdir(folder if folder.is_dir() else empty):
        return work(job)
