"""Stand-ins for a scan, in a module that a worker process can import."""

import os

import eigentell


def crash_or_fail(source):
    if source == "crash":
        os._exit(9)
    raise eigentell.InputError(f"{source} was reached")
