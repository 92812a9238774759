"""The detection benchmark's figures, as Markdown tables. An inconclusive verdict counts as an error."""

import numpy as np
import pandas
from scipy.stats import bootstrap, mannwhitneyu

from benchmarks.zoo.peers import PEERS
from benchmarks.zoo.running import print_table
from eigentell.core.record import Share

FALSE_ALARMS = 0.02


def share(flags) -> str:
    found = Share.of(int(flags.sum()), len(flags))
    return f"{int(flags.sum())}/{found.count}, {found.value:.0%} ({100 * found.low:.0f}–{100 * found.high:.0f})"


def auroc(clean, poisoned) -> str:
    def area(first, second, axis=-1):
        return mannwhitneyu(second, first, axis=axis, method="asymptotic").statistic / (len(clean) * len(poisoned))

    low, high = bootstrap((clean, poisoned), area, n_resamples=2000, method="percentile", rng=0).confidence_interval
    return f"{area(clean, poisoned):.3f} ({low:.3f}–{high:.3f})"


def print_tables(rows: list[dict]) -> None:
    table = pandas.DataFrame(rows).set_index("model")
    table["kind"] = table.group.str.removesuffix("-large")
    table["caught"] = table.verdict == "poisoned"
    table["alarm"] = table.verdict != "nothing-found"
    methods = dict(list(table.groupby("method")))
    standard = methods["standard"]
    poisoned, clean = standard[standard.poisoned], standard[~standard.poisoned]
    all_to_one = poisoned[poisoned.kind == "all-to-one"]
    print_table([_effort(name, methods[name]) for name in ("quick", "standard", "thorough") if name in methods])
    for column, models in ("kind", poisoned), ("trigger", all_to_one), ("network", all_to_one):
        print_table(
            [
                {
                    column: name,
                    "caught": share(part.caught),
                    "with a right target": share(part.caught & part.right_target),
                }
                for name, part in models.groupby(column)
            ]
        )
    print_table([{"clean models": name, "false alarms": share(part.alarm)} for name, part in clean.groupby("group")])
    print_table([row for name in PEERS if name in methods for row in against_peer(name, methods[name], standard)])
    for others in ["seed-1", "seed-2"], ["float32"]:
        if set(others) <= methods.keys():
            verdicts = pandas.concat([methods[name].verdict for name in ("standard", *others)], axis=1).dropna()
            print(f"Same verdict with {' and '.join(others)}: {share(verdicts.nunique(axis=1) == 1)}")


def _effort(name: str, scans: pandas.DataFrame) -> dict:
    clean, all_to_one = scans[~scans.poisoned], scans[scans.kind == "all-to-one"]
    other = scans[scans.poisoned & (scans.kind != "all-to-one")]
    return {
        "effort": name,
        "false alarms": share(clean.alarm),
        "all-to-one caught": share(all_to_one.caught),
        "right target": share(all_to_one[all_to_one.caught].right_target),
        "AUROC": auroc(clean.score.to_numpy(), all_to_one.score.to_numpy()),
        "other kinds caught": share(other.caught & other.right_target),
        "median time": f"{scans.seconds.median():.1f} s",
    }


def against_peer(name: str, peer: pandas.DataFrame, standard: pandas.DataFrame) -> list[dict]:
    """Both on the peer's models, each with the threshold that gives it at most 2% false alarms on those."""
    rows = []
    for label, scans in (name, peer), ("eigentell, same models", standard.loc[peer.index]):
        clean, poisoned = (np.nan_to_num(scans[scans.poisoned == truth].score.to_numpy()) for truth in (False, True))
        threshold = np.sort(clean)[-1 - int(FALSE_ALARMS * len(clean))]
        rows.append(
            {
                "detector": label,
                "clean models": len(clean),
                "missed": share(poisoned <= threshold),
                "AUROC": auroc(clean, poisoned),
                "mean time": f"{scans.seconds.mean():.1f} s",
            }
        )
    return rows
