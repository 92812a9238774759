"""Run independent jobs on local processes or on a Ray cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing.connection import Connection
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

from eigentell.core.errors import explained, import_extra

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


def run_jobs(
    work: Callable[[Job], Outcome], jobs: Sequence[Job], workers: int | None = None, ray: str | None = None
) -> Iterator[tuple[Job, Outcome]]:
    """Yield each job with its outcome as it finishes. `ray` is the address of a running cluster."""
    if not jobs:
        return iter(())
    return _on_ray(work, jobs, ray) if ray else _on_processes(work, jobs, workers)


def _on_processes(
    work: Callable[[Job], Outcome], jobs: Sequence[Job], workers: int | None
) -> Iterator[tuple[Job, Outcome]]:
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
    def exit_with_parent() -> None:
        listener.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(1)  # so that a result does not depend on the number of workers
    threadpool_limits(1)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _on_ray(work: Callable[[Job], Outcome], jobs: Sequence[Job], address: str) -> Iterator[tuple[Job, Outcome]]:
    ray = import_extra("ray")
    with explained(f"Cannot reach Ray at {address}"):
        connection = ray.init(address=address, log_to_driver=False, logging_level="error")
    with connection:
        remote = ray.remote(num_cpus=1, num_gpus=int("GPU" in ray.cluster_resources()))(lambda job: work(job))
        pending = {remote.remote(job): job for job in jobs}
        while pending:
            (finished,), _ = ray.wait(list(pending))
            yield pending.pop(finished), ray.get(finished)
