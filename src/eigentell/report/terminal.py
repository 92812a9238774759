"""Short summaries for the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from eigentell.report.text import OUTCOMES, VERDICTS, describe_finding, describe_matrix, describe_trigger, printable
from eigentell.results.demo import DemoResult
from eigentell.results.repair import RepairResult
from eigentell.results.scan import ScanResult
from eigentell.results.spectrum import SpectrumResult

STYLES = {"poisoned": "red", "not-repaired": "red", "inconclusive": "yellow"}


def say(text: str, style: str = "", lead: str = "") -> None:
    Console(soft_wrap=True).print(Text.assemble((lead, f"bold {style}"), printable(text)))


def show_table(rows: Sequence[Mapping[str, object]]) -> None:
    table = Table(*(name.replace("_", " ") for name in rows[0]), box=None)
    for row in rows:
        table.add_row(*_cells(row.values()))
    Console().print(table)


def show(result: ScanResult | SpectrumResult) -> None:
    if isinstance(result, SpectrumResult):
        _show_spectrum(result)
    elif isinstance(result, RepairResult):
        _show_repair(result)
    else:
        _show_scan(result)


def show_demo(demo: DemoResult, folder: Path) -> None:
    say("", lead="The clean model")
    show(demo.clean)
    target = demo.poisoned.class_label(demo.target)
    say("")
    say(f"A trigger was planted for {target}, and the scan was not told.", lead="The poisoned model. ")
    show(demo.poisoned)
    if demo.poisoned.findings:
        pictures = Table("Planted", "Recovered", box=None)
        pictures.add_row(*map(_drawn, (demo.planted, demo.poisoned.findings[0].trigger.picture)))
        Console().print(pictures)
    show(demo.repair)
    say(f"  The planted trigger's success: {demo.before.success:.1%} → {demo.after.success:.1%}")
    say(f"  Accuracy on images that the repair never saw: {demo.before.accuracy:.1%} → {demo.after.accuracy:.1%}")
    say("")
    say(f"Pictures: {folder / 'triggers.png'}. Reports: {folder}/{{clean,poisoned,repaired}}/report.html")


def _drawn(picture: np.ndarray) -> Text:
    """Two rows of pixels to a line, in characters that need no colour. Mid-grey is the untouched background."""
    changed = np.abs(picture.astype(int) - 128).max(2) > 40
    lines = ["".join(" ▀▄█"[cell] for cell in row) for row in changed[0::2] + 2 * changed[1::2]]
    edge = "─" * len(lines[0])
    return Text("\n".join([f"┌{edge}┐", *(f"│{line}│" for line in lines), f"└{edge}┘"]))


def _show_scan(result: ScanResult) -> None:
    say(result.summary, STYLES.get(result.verdict, "green"), f"{VERDICTS[result.verdict]}. ")
    for finding in result.findings:
        say(f"  {describe_finding(finding, result)} ({describe_trigger(finding)}).")
        say(f"    It flips {finding.flipped.of_these('unseen images')}.")
    skipped = [check for check in result.checks if check.status == "skipped"]
    for check in skipped:
        say(f"  Skipped {check.name}: {check.detail}")
    ran = len(result.checks) - len(skipped)
    say(f"  Score {result.score:.1f}, threshold {result.threshold:.1f}; {ran} checks ran in {result.seconds:.0f} s.")


def _show_repair(result: RepairResult) -> None:
    say(result.outcome_summary, STYLES.get(result.outcome, "green"), f"{OUTCOMES[result.outcome]}. ")
    if result.before and result.after:
        say(f"  {result.measure.capitalize()}: {result.before.accuracy.value:.1%} → {result.after.accuracy.value:.1%}")
        for finding, before, after in zip(result.findings, result.before.success, result.after.success, strict=True):
            say(f"  {describe_finding(finding, result)}: {before.value:.1%} → {after.value:.1%}")


def _show_spectrum(result: SpectrumResult) -> None:
    say(f"{describe_matrix(result)}.", lead=f"Curvature in the {result.wrt}. ")
    pairs = enumerate(zip(result.eigenvalues, result.residuals, strict=True), 1)
    show_table([{"rank": rank, "eigenvalue": value, "residual": f"{error:.1e}"} for rank, (value, error) in pairs])
    if not result.converged:
        say("The residuals did not reach the tolerance.", "yellow", "Not converged. ")


def _cells(values: Iterable[object]) -> list[Text]:
    shown = (f"{value:.5g}" if isinstance(value, float) else "" if value is None else str(value) for value in values)
    return [Text(printable(text)) for text in shown]
