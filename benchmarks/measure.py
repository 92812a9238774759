"""Run the command in a process of its own, and measure it."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Measured:
    result: dict
    seconds: float
    gigabytes: float  # peak resident memory, PyTorch's own included

    def row(self) -> str:
        targets = ", ".join(str(finding["target"]) for finding in self.result["findings"]) or "none"
        verdict = f"{self.result['verdict']} | {targets} | {self.result['score']:.1f}"
        return f"{verdict} | {self.seconds:.0f} s | {self.gigabytes:.1f} GB"


def run_command(*arguments: object) -> Measured:
    started = time.perf_counter()
    command = [Path(sys.executable).with_name("eigentell"), *map(str, arguments), "--json"]
    Path("/proc/self/clear_refs").write_text("5")  # a child starts with its parent's peak memory as its own
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return Measured(json.loads(output), time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9)
