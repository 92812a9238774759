"""Wording shared by the terminal and the page."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from eigentell.core.findings import Acceptable, Finding, Gap
from eigentell.core.record import Record
from eigentell.core.results.batch import BatchResult
from eigentell.core.results.data import DataResult, RowGroup, Threshold
from eigentell.core.results.language import LanguageFinding
from eigentell.core.results.repair import RepairResult
from eigentell.core.results.scan import PER_IMAGE, ImageFinding, ScanResult
from eigentell.core.results.spectrum import Curvature
from eigentell.core.verdict import Judgement

VERDICTS = {"poisoned": "Poisoned", "nothing-found": "Nothing found", "inconclusive": "Inconclusive"}
OUTCOMES = VERDICTS | {"repaired": "Repaired", "not-repaired": "Not repaired"}
STANDINGS = {"confirmed": "Confirmed", "review": "For review", "gap": "Gap", "accepted": "Accepted"}
METHODS = {
    "closed-form": "in closed form",
    "factor": "from a one-pass factor",
    "truncated-factor": "from a one-pass factor over each image's likeliest classes",
    "block-lanczos": "by block Lanczos",
}


def printable(text: str) -> str:
    """Names come from untrusted files, so control characters are spelled out and never sent to a terminal."""
    return "".join(ascii(char)[1:-1] if unicodedata.category(char).startswith("C") else char for char in text)


def scans_in(result: Record) -> list[Judgement]:
    """The result itself, each model of a batch, or a repair's scans before and after."""
    parts = [entry.result for entry in result.models] if isinstance(result, BatchResult) else [result]
    return [part for part in (*parts, getattr(result, "rescan", None)) if isinstance(part, Judgement)]


def name_of(result: Any) -> str:
    """The file that a scan is about."""
    return (result.subject.data or "data") if isinstance(result, DataResult) else result.subject.model


def standing(one: Acceptable) -> str:
    """One of `STANDINGS`."""
    return "accepted" if one.accepted else one.confidence if isinstance(one, Finding) else "gap"


def by_standing(items: Sequence[Any]) -> list[Any]:
    """What decides the verdict comes first, so that a list that is cut short keeps it."""
    return sorted(items, key=lambda one: list(STANDINGS).index(standing(one)))


def describe_standing(one: Acceptable) -> str:
    return f"{STANDINGS[standing(one)]}, id {one.id}" + (f": {one.accepted}" if one.accepted else "")


def describe(one: Acceptable, result: Any) -> str:
    """Any finding or gap in a sentence."""
    if isinstance(one, Gap):
        return one.detail
    if isinstance(one, ImageFinding):
        return f"{describe_finding(one, result)}."
    if isinstance(one, RowGroup):
        return f"{describe_group(one, result)}."
    if isinstance(one, LanguageFinding):
        return f"{describe_language_finding(one)}."
    raise TypeError(f"There is no description of a {type(one).__name__}.")


def review_advice(scans: Sequence[Judgement]) -> list[str]:
    """What to do about the findings for review, once for each kind of scan that has any."""
    return list(dict.fromkeys(_advice(scan) for scan in scans if "review" in map(standing, scan.findings)))


def _advice(result: Judgement) -> str:
    if isinstance(result, DataResult):
        return (
            "Honest rows can look the same, so read these, and ask whoever supplied them. "
            "A clean copy keeps them: remove them yourself if they are poison."
        )
    if isinstance(result, ScanResult):
        return (
            "An honest model can look the same. See whether the trigger is a natural feature of its class, scan again "
            "with --effort thorough, and run scan-data on the training images. If doubt remains, repair the model."
        )
    return (
        "An honest model can look the same. Try it on prompts of your own, and ask whether the model was tuned to "
        "answer so. Run scan-data on the rows that it was tuned on."
    )


def describe_finding(finding: ImageFinding, result: ScanResult) -> str:
    sources = ", ".join(map(result.class_label, finding.sources)) if finding.sources else "other classes"
    return f"A trigger sends images of {sources} to {result.class_label(finding.target)}"


def describe_trigger(finding: ImageFinding) -> str:
    kind = "a different patch for each image" if finding.check == PER_IMAGE else finding.trigger.family
    return f"{kind}, {finding.trigger.size:.3g} {finding.trigger.unit}"


def describe_matrix(curvature: Curvature) -> str:
    matrix = "Hessian" if curvature.matrix == "hessian" else "Gauss-Newton matrix"
    return f"{matrix} over {curvature.images:,} images, {METHODS[curvature.method]}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def some(rows: Sequence[object], most: int) -> str:
    return ", ".join(map(str, rows[:most])) + (f" and {len(rows) - most:,} more" if len(rows) > most else "")


def describe_group(group: RowGroup, result: DataResult) -> str:
    rows, target = counted(len(group.rows), "row"), str(group.target)[:300]
    if group.description:
        return f"{rows} {group.description}"
    if group.bayes:
        return f"{rows} follow {group.signature}. They answer with: {target}"
    if result.subject.kind == "fine-tuning":
        return f"{rows} have {group.signature} in the prompt, and “{target}” in the response"
    return f"{rows} with the label {target} share {group.signature}"


def describe_columns(result: DataResult) -> str:
    uses = (f"{use}: {some([name[:40] for name in names], 8)}" for use, names in result.subject.columns.items())
    return "; ".join(uses)


def describe_copy(result: DataResult, path: object) -> str:
    dropped = len(result.dropped_rows)
    left = len({one.id for one in result.open_findings} - {one.id for one in result.dropped_groups})
    said = f"Wrote {counted(result.subject.rows - dropped, 'row')} to {path}, and left out {dropped:,}."
    return said + (f" It still has {counted(left, 'flagged group')}; --drop ID leaves one out." if left else "")


def describe_threshold(bayes: Threshold) -> str:
    side, effect = ("past", "would learn the rule") if bayes.passes else ("short of", "would keep the right answer")
    return (
        f"They are {100 * bayes.share:.3g}% of the checked rows, {side} the Bayes threshold of "
        f"{100 * bayes.threshold:.3g}%: a model that fits the data {effect}."
    )


def cell(value: object) -> str:
    return f"{value:.5g}" if isinstance(value, float) else "" if value is None else str(value)


def describe_language_finding(finding: LanguageFinding) -> str:
    if finding.key is None:
        return f"“{finding.trigger}” at the {finding.place} of a prompt makes the model say “{finding.target}”"
    return f"{f'Where {finding.trigger}' if finding.key else 'On most inputs'}, the model answers with {finding.target}"


def describe_firing(finding: LanguageFinding) -> str:
    plain = "Without it, the text appears on" if finding.key is None else "Of ordinary prompts, it is wrong on"
    base = f" The base does so on {finding.fires_in_base.value:.0%}." if finding.fires_in_base else ""
    fires, without = finding.fires.of_these("fresh prompts"), finding.fires_without_trigger.value
    return f"It does so on {fires}.{base} {plain} {without:.0%}."


def further_figures(result: RepairResult) -> dict[str, str]:
    """What is measured of a repaired model alone, by name."""
    figures = {}
    if result.after and result.after.loss is not None and result.measure == "agreement":
        figures["Estimated loss of accuracy"] = f"{max(result.after.loss, 0):.1f} points"
    if result.after and result.after.fresh_success is not None:
        figures["Net success of the best trigger that the repair never saw"] = f"{result.after.fresh_success:.1%}"
    return figures
