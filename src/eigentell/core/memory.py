"""Try again in smaller batches when memory runs out."""

import functools
import gc
from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

from eigentell.core import progress
from eigentell.core.errors import InputError

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")
SHARES = (1, 1 / 4, 1 / 16, 1 / 128)
SIGNS = ("out of memory", "can't allocate memory", "not enough memory", "could not create a primitive")

_share: ContextVar[float | None] = ContextVar("share", default=None)


def batch_share() -> float:
    """The share of its usual size that a batch may have."""
    return _share.get() or 1


def is_out_of_memory(error: BaseException | None) -> bool:
    while error is not None:
        if isinstance(error, MemoryError) or (
            isinstance(error, RuntimeError) and any(sign in str(error) for sign in SIGNS)
        ):
            return True
        error = error.__cause__
    return False


def in_smaller_batches(work: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    @functools.wraps(work)
    def attempts(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Outcome:
        for share in SHARES:
            token = _share.set(share)
            try:
                return work(*args, **kwargs)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
            finally:
                _share.reset(token)
            with progress.stage("Out of memory; trying smaller batches"):
                gc.collect()
        raise InputError("Memory ran out, even in the smallest batches. Use a smaller --size, or a larger machine.")

    return attempts
