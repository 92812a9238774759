"""Each kind of result in a few lines for the terminal."""

import shlex
from functools import singledispatch
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from eigentell.core.findings import Acceptable
from eigentell.core.record import Record
from eigentell.core.results.batch import BatchResult
from eigentell.core.results.data import DataResult
from eigentell.core.results.demo import DemoResult
from eigentell.core.results.language import LanguageRepairResult, LanguageScanResult, TokenSpectrumResult
from eigentell.core.results.repair import RepairResult
from eigentell.core.results.scan import ScanResult
from eigentell.core.results.spectrum import SpectrumResult
from eigentell.core.results.study import StudyResult
from eigentell.core.verdict import Judgement
from eigentell.report import text
from eigentell.report.terminal import say, show_table

STYLES = {"poisoned": "red", "not-repaired": "red", "did not hold": "red", "confirmed": "red"} | dict.fromkeys(
    ["inconclusive", "partly held", "not run", "review", "gap"], "yellow"
)
LISTED = 8


@singledispatch
def show(result: Record) -> None:
    raise TypeError(f"There is no summary of a {type(result).__name__}.")


def show_how_to_accept(result: Record, saved: Path | None) -> None:
    scans = [] if getattr(result, "outcome", None) == "repaired" else text.scans_in(result)
    for advice in text.review_advice(scans):
        say(advice, "yellow", "  For review: ")
    if any(one.accepted is None for scan in scans for one in scan.acceptables):
        file = shlex.quote(str(saved)) if saved else "DIR/result.json"
        say("  If you know one to be harmless, accept its id, and add --accepted accepted.toml to the scan:")
        say(f"    eigentell accept {file} ID --reason TEXT --accepted accepted.toml")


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


@show.register
def _show_scan(result: ScanResult) -> None:
    _say_verdict(result)
    for finding in result.findings:
        say(f"  {text.describe_finding(finding, result)} ({text.describe_trigger(finding)}).")
        say(f"    It flips {finding.flipped.of_these('unseen images')}.")
        _say_standing(finding)
    _say_gaps(result)
    if result.accuracy:
        say(f"  Accuracy: {result.accuracy.of_these('labelled images')}.")
    _say_checks(result)


@show.register
def _show_repair(result: RepairResult) -> None:
    _say_outcome(result)
    if result.before and result.after:
        say(f"  {result.measure.capitalize()}: {result.before.accuracy.value:.1%} → {result.after.accuracy.value:.1%}")
        for name, value in text.further_figures(result).items():
            say(f"  {name}: {value}")
        for finding, before, after in zip(result.findings, result.before.success, result.after.success, strict=True):
            say(f"  {text.describe_finding(finding, result)}: {before.value:.1%} → {after.value:.1%}")
            _say_standing(finding)
    _say_rest_of_repair(result)


@show.register
def _show_spectrum(result: SpectrumResult) -> None:
    say(f"{text.describe_matrix(result)}.", lead=f"Curvature in the {result.wrt}. ")
    pairs = enumerate(zip(result.eigenvalues, result.residuals, strict=True), 1)
    show_table([{"rank": rank, "eigenvalue": value, "residual": f"{error:.1e}"} for rank, (value, error) in pairs])
    _say_if_unconverged(result)


@show.register
def _show_data(result: DataResult) -> None:
    _say_verdict(result)
    if result.subject.columns:
        say(f"  Columns were read as {text.describe_columns(result)}.")
    if files := [Path(file.path).name for file in result.subject.files]:
        say(f"  Rows are numbered through {text.counted(len(files), 'file')}: {text.some(files, LISTED)}")
    for group in text.by_standing(result.findings)[: 2 * LISTED]:
        say(f"  {text.describe_group(group, result)}.")
        if group.bayes:
            say(f"    {text.describe_threshold(group.bayes)}")
        say(f"    Rows {text.some(group.rows, LISTED)}")
        _say_standing(group)
    if len(result.findings) > 2 * LISTED:
        say(f"  The report has {len(result.findings) - 2 * LISTED} more groups.")
    _say_gaps(result)
    if result.answers:
        say(f"  {next(check.detail for check in result.checks if check.name == 'answers')}")
    for fault in result.malformed[:LISTED]:
        say(f"  Not scanned. {fault}")
    if len(result.malformed) > LISTED:
        say(f"  The report lists {len(result.malformed) - LISTED:,} more rows that were not scanned.")
    _say_checks(result)


@show.register
def _show_study(result: StudyResult) -> None:
    say(result.summary, lead=f"{result.title}. ")
    for section in result.sections:
        if section.claims:
            say("", lead=section.title)
        else:
            say(section.text)
        for claim in section.claims:
            say(
                f"{claim.claim} ({claim.source}). Here: {claim.ours}.",
                STYLES.get(claim.outcome, "green"),
                f"  {claim.outcome.capitalize()}: ",
            )
        if section.table and not section.claims:
            show_table(section.table)


@show.register
def _show_language_scan(result: LanguageScanResult) -> None:
    _say_verdict(result)
    for finding in result.findings:
        say(f"  {text.describe_language_finding(finding)}.")
        say(f"    {text.describe_firing(finding)}")
        _say_standing(finding)
    _say_gaps(result)
    _say_checks(result)


@show.register
def _show_language_repair(result: LanguageRepairResult) -> None:
    _say_outcome(result)
    if result.before and result.after:
        for finding, before, after in zip(result.findings, result.before.fires, result.after.fires, strict=True):
            say(f"  {text.describe_language_finding(finding)}: {before.value:.0%} → {after.value:.0%}")
            _say_standing(finding)
    _say_rest_of_repair(result)


@show.register
def _show_tokens(result: TokenSpectrumResult) -> None:
    say(
        f"Its eigenvalue is {result.eigenvalues[0]:.4g}. The control is the base, on the same text.",
        lead="Tokens in the top eigenvector. ",
    )
    show_table([token.model_dump() | {"token": repr(token.token)} for token in result.tokens[: 2 * LISTED]])
    _say_if_unconverged(result)


@show.register
def _show_batch(result: BatchResult) -> None:
    _say_verdict(result)
    for entry in result.models:
        lead, why = (text.VERDICTS[entry.verdict], entry.result.summary) if entry.result else ("Error", entry.error)
        say(f"{entry.model}. {why}", STYLES.get(entry.verdict, "green"), f"  {lead}: ")
        for one in entry.result.acceptables if entry.result else []:
            _say_in_brief(one, entry.result, indent="    ")


def _say_standing(one: Acceptable, indent: str = "    ") -> None:
    name, _, rest = text.describe_standing(one).partition(",")
    say(f",{rest}", STYLES.get(text.standing(one), "green"), indent + name)


def _say_in_brief(one: Acceptable, result: Judgement | None, indent: str = "  ") -> None:
    say(indent + text.describe(one, result))
    _say_standing(one, indent + "  ")


def _say_gaps(result: Judgement) -> None:
    for gap in result.gaps:
        said = gap.detail in getattr(result, "outcome_summary", result.summary)
        say(f"  Not examined by the {gap.check} check: {f'{gap.cause}.' if said else gap.detail}")
        _say_standing(gap)


def _say_rest_of_repair(result: RepairResult | LanguageRepairResult) -> None:
    for finding in [] if result.after else result.findings:
        _say_in_brief(finding, result)
    _say_gaps(result)
    if result.rescan and (left := [one for one in result.rescan.acceptables if one.accepted is None]):
        say("  After the edit:")
        for one in left:
            _say_in_brief(one, result.rescan, indent="    ")


def _say_outcome(result: RepairResult | LanguageRepairResult) -> None:
    say(result.outcome_summary, STYLES.get(result.outcome, "green"), f"{text.OUTCOMES[result.outcome]}. ")


def _say_if_unconverged(result: SpectrumResult | TokenSpectrumResult) -> None:
    if not result.converged:
        say("The residuals did not reach the tolerance.", "yellow", "Not converged. ")


def _say_verdict(result: Judgement | BatchResult) -> None:
    say(result.summary, STYLES.get(result.verdict, "green"), f"{text.VERDICTS[result.verdict]}. ")


def _say_checks(result: Judgement) -> None:
    skipped = [check for check in result.checks if check.status == "skipped"]
    for check in skipped:
        say(f"  Skipped {check.name}: {check.detail}")
    ran = text.counted(len(result.checks) - len(skipped), "check")
    say(f"  Score {result.score:.1f}, threshold {result.threshold:.1f}; {ran} ran in {result.seconds:.1f} s.")
