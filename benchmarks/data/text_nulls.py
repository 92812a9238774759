"""Measure each text detector's highest statistic in the honest sets of the fitting part, and write its null.

python -m benchmarks.data.text_nulls DATA
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from benchmarks.data.text_sets import SETS, honest_rows, subsets
from eigentell.core.calibration import Calibration, Null
from eigentell.datasets.detectors import DETECTORS
from eigentell.datasets.text.nulls import TextDetector
from eigentell.datasets.training_sets import Request, open_training_set

SUBSETS = 15
THRESHOLD, CONFIRMING = 2.0, 3.0  # mean excesses above the start of the tail
# A few sets cannot show every honest kind, so no tail is taken to start lower, or to fall off faster, than this.
LEAST_START, LEAST_EXCESS = 2.0, 0.5
UNREACHED = 100.0


def peaks(rows):
    """With a null of 0 and 1, and a threshold that nothing reaches, a detector's score gives its statistic."""
    case, found = open_training_set(rows, Request()), defaultdict(float)
    for detector in DETECTORS:
        if isinstance(detector, TextDetector) and detector.applies(case):
            nulls = {detector.statistic: Null(mean=0, deviation=1)}
            plain = replace(detector, calibration=Calibration(nulls=nulls, threshold=UNREACHED, confirming=UNREACHED))
            found[detector.statistic] = max(found[detector.statistic], UNREACHED * (plain.detect(case).score or 0))
    return found


def tail_of(values):
    """Peaks over a threshold: the top tenth is fitted with an exponential tail, whose deviation is its mean excess."""
    start = max(np.quantile(values, 0.9), LEAST_START)
    excess = np.mean([*(values[values > start] - start), LEAST_EXCESS])
    return Null(mean=round(start, 2), deviation=round(max(excess, LEAST_EXCESS), 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, values = parser.parse_args().data, defaultdict(list)
    for name in SETS["fit"]:
        rows = honest_rows(data, name)
        for subset in (rows, *subsets(rows, SUBSETS, seed=0)):
            for statistic, peak in peaks(subset).items():
                values[statistic].append(peak)
    nulls = {}
    print("| Statistic | Sets and subsets | Median | Highest | Tail's start | Mean excess |\n|---|---|---|---|---|---|")
    for name, found in sorted(values.items()):
        null = nulls[name] = tail_of(np.array(found))
        print(f"| {name} | {len(found)} | {np.median(found):.1f} | {max(found):.1f} | {null.mean} | {null.deviation} |")
    calibration = Calibration(nulls=nulls, threshold=THRESHOLD, confirming=CONFIRMING)
    Path(str(files("eigentell.datasets.text") / "calibration.json")).write_text(
        calibration.model_dump_json(indent=1) + "\n"
    )


if __name__ == "__main__":
    main()
