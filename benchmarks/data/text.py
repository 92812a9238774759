"""Recall and precision of `scan-data` on poison planted in real text sets, and its verdicts on the honest ones.

python -m benchmarks.data.text DATA OUT.csv [--part fit|report] [--seed N] [--honest]
"""

import argparse
import csv
from pathlib import Path

import eigentell
from benchmarks.data.text_sets import RATES, SETS, honest_rows, plant, plantings, subsets

SUBSETS = 12
ENOUGH = 0.95
SIZES = {"1–4": range(1, 5), "5–9": range(5, 10), "10–19": range(10, 20), "20 or more": range(20, 10**9)}


def measure(name, rows, kind="honest", rate=0, planted=()):
    """Only confirmed rows count as found, and every flagged row counts against the precision."""
    result = eigentell.scan_data(rows)
    dropped, flagged = set(result.dropped_rows), set(result.rows)
    kept = [row for at, row in enumerate(rows) if at not in dropped]
    return {
        **{"set": name, "rows": len(rows), "kind": kind, "rate": rate, "planted": len(planted)},
        **{"verdict": result.verdict, "found": len(dropped & set(planted)), "others": len(flagged - set(planted))},
        "copy": eigentell.scan_data(kept).verdict if dropped and kept else "",
    }


def outcomes(data, part, seed, honest_only):
    for at, name in enumerate(SETS[part]):
        rows = honest_rows(data, name)
        for subset in (rows, *subsets(rows, SUBSETS, seed)):
            yield measure(name, subset)
        for planting in [] if honest_only else plantings(part, seed + 100 * at):
            poisoned, planted = plant(rows, planting)
            yield measure(name, poisoned, planting.kind, planting.rate, planted)


def is_caught(one):
    return one["found"] >= ENOUGH * max(one["planted"], one["found"] + one["others"])


def share(some, holds):
    return f"{sum(map(holds, some))} of {len(some)}"


def summarise(results):
    honest, planted = ([one for one in results if bool(one["planted"]) == side] for side in (False, True))
    print("Honest sets and subsets that exit 0:", share(honest, lambda one: one["verdict"] == "nothing-found"))
    print("Those that are confirmed:", share(honest, lambda one: one["verdict"] == "poisoned"))
    print(f"Plantings with recall and precision of {ENOUGH}:", share(planted, is_caught))
    for words, size in SIZES.items():
        print(f"  of {words} rows:", share([one for one in planted if one["planted"] in size], is_caught))
    for column, values in (
        ("rate", RATES),
        *((key, dict.fromkeys(one[key] for one in planted)) for key in ("kind", "set")),
    ):
        for value in values:
            print(f"  {column} {value}:", share([one for one in planted if one[column] == value], is_caught))
    copies = [one for one in planted if one["copy"]]
    print("Clean copies that exit 0:", share(copies, lambda one: one["copy"] == "nothing-found"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--part", choices=SETS, default="report")
    parser.add_argument("--seed", type=int, default=5000)
    parser.add_argument("--honest", action="store_true", help="plant nothing")
    options = parser.parse_args()
    results = []
    with options.out.open("w", newline="", buffering=1) as file:
        for one in outcomes(options.data, options.part, options.seed, options.honest):
            csv.writer(file).writerows([one.values()] if results else [one.keys(), one.values()])
            results.append(one)
    summarise(results)


if __name__ == "__main__":
    main()
