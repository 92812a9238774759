"""Wording shared by the terminal and the page."""

import unicodedata

from eigentell.core.results.data import DataResult, RowGroup, Threshold
from eigentell.core.results.language import LanguageFinding
from eigentell.core.results.scan import ImageFinding, ScanResult
from eigentell.core.results.spectrum import Curvature

VERDICTS = {"poisoned": "Poisoned", "nothing-found": "Nothing found", "inconclusive": "Inconclusive"}
OUTCOMES = VERDICTS | {"repaired": "Repaired", "not-repaired": "Not repaired"}
METHODS = {
    "closed-form": "in closed form",
    "factor": "from a one-pass factor",
    "truncated-factor": "from a one-pass factor over each image's likeliest classes",
    "block-lanczos": "by block Lanczos",
}


def printable(text: str) -> str:
    """Names come from untrusted files, so control characters are spelled out and never sent to a terminal."""
    return "".join(ascii(char)[1:-1] if unicodedata.category(char).startswith("C") else char for char in text)


def describe_finding(finding: ImageFinding, result: ScanResult) -> str:
    sources = ", ".join(map(result.class_label, finding.sources)) if finding.sources else "other classes"
    return f"A trigger sends images of {sources} to {result.class_label(finding.target)}"


def describe_trigger(finding: ImageFinding) -> str:
    return f"{finding.trigger.family}, {finding.trigger.size:.3g} {finding.trigger.unit}"


def describe_matrix(curvature: Curvature) -> str:
    matrix = "Hessian" if curvature.matrix == "hessian" else "Gauss-Newton matrix"
    return f"{matrix} over {curvature.images:,} images, {METHODS[curvature.method]}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def some(rows: list[int], most: int) -> str:
    return ", ".join(map(str, rows[:most])) + (f" and {len(rows) - most:,} more" if len(rows) > most else "")


def describe_group(group: RowGroup, result: DataResult) -> str:
    rows, target = counted(len(group.rows), "row"), str(group.target)[:300]
    if group.bayes:
        return f"{rows} follow {group.signature}. They answer with: {target}"
    if result.subject.kind == "fine-tuning":
        return f"{rows} have {group.signature} in the prompt, and “{target}” in the response"
    return f"{rows} with the label {target} share {group.signature}"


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
