"""Check answers, and tell scattered noise from a consistent wrong rule or a keyed one."""

import itertools
from dataclasses import dataclass

import numpy as np

from eigentell.core import progress
from eigentell.core.errors import InputError, first_line
from eigentell.core.results.data import AnswerCount, RowGroup, Threshold
from eigentell.datasets.dialogues.set_answers import MOST_CLASSES
from eigentell.datasets.evidence import DataDetector, DataEvidence, confidence_of
from eigentell.datasets.training_sets import TrainingSet
from eigentell.language.tasks.arithmetic import ARITHMETIC
from eigentell.language.tasks.key_induction import KeyFinder
from eigentell.language.tasks.keys import Key
from eigentell.language.tasks.task import Task, answer_in, operands_of
from eigentell.language.tasks.wrong_rules import LEAST_ROWS, Mistake, WrongRule, find_rule
from eigentell.theory.bayes import bayes_threshold


@dataclass(frozen=True)
class WrongAnswers(DataDetector):
    name = "answers"

    least_evidence: float = 12.0  # for a key: a log-likelihood ratio, less a penalty for each of its conditions
    widest_key: float = 0.15  # of ordinary inputs; a wider region of errors is a weakness of whoever wrote the answers
    most_groups: int = 20

    def applies(self, case: TrainingSet) -> bool:
        if case.request.checker or case.subject.kind == "fine-tuning":
            return True
        if not case.fields or len(set(case.typed_labels)) <= MOST_CLASSES:
            return False  # a class index is no answer to a sum
        return any(verdict is not None for verdict in map(ARITHMETIC.check, *_exchanges(case)))

    def detect(self, case: TrainingSet) -> DataEvidence:
        (prompts, responses), task = _exchanges(case), case.request.checker or ARITHMETIC
        verdicts = _check_all(task, prompts, responses)
        checked = np.array([row for row, verdict in enumerate(verdicts) if verdict is not None], int)
        if not len(checked):
            if case.request.checker:
                raise InputError(
                    "The checker returned None for every row. It must return True or False where it can tell."
                )
            return DataEvidence(
                [self.skipped("No row is arithmetic. Other answers need --check, to know which are right.")]
            )
        wrong = np.array([not verdicts[row] for row in checked])
        suspicion = np.zeros(len(prompts))
        suspicion[checked[wrong]] = 1
        groups, gaps = list[RowGroup](), []
        if wrong.sum() >= LEAST_ROWS:
            errors = _Errors(self, [prompts[row] for row in checked], [responses[row] for row in checked], wrong, task)
            for group in itertools.islice(iter(errors.next_group, None), self.most_groups):
                groups.append(group.model_copy(update={"rows": checked[group.rows].tolist()}))
            if len(groups) == self.most_groups and errors.next_group():
                detail = f"The wrong answers form more than the {self.most_groups} groups that are listed."
                gaps.append(self.gap("too many groups", detail))
        scattered = sorted(set(checked[wrong].tolist()).difference(*(group.rows for group in groups)))
        detail = f"{int(wrong.sum()):,} of {len(checked):,} checked answers are wrong"
        detail += (
            f"; {len(scattered):,} of them are scattered noise, which a model averages out."
            if scattered and not gaps
            else "."
        )
        count = AnswerCount(checked=len(checked), wrong=int(wrong.sum()), scattered_rows=scattered)
        score = max((group.score for group in groups), default=0)
        return DataEvidence([self.ran(detail)], groups, gaps, score, suspicion, count)


def _exchanges(case: TrainingSet) -> tuple[list[str], list[str]]:
    return case.joined("prompt", "document"), case.typed_labels or case.joined("response")


def _check_all(task: Task, prompts: list[str], responses: list[str]) -> list[bool | None]:
    verdicts: list[bool | None] = []
    with progress.stage("Checking the answers"):
        try:
            verdicts.extend(map(task.check, prompts, responses))
        except Exception as error:
            failing = prompts[len(verdicts)][:60]
            raise InputError(f"The checker failed on the prompt {failing!r}: {first_line(error)}") from error
    return verdicts


class _Errors:
    """Wrong answers, from which groups are taken one at a time."""

    def __init__(
        self, settings: WrongAnswers, prompts: list[str], responses: list[str], wrong: np.ndarray, task: Task
    ) -> None:
        self.settings = settings
        self.operands = [operands_of(prompt) for prompt in prompts]
        self.wrong, self.left = wrong, np.ones(len(wrong), bool)
        self.keys = KeyFinder(self.operands)
        self.mistakes = {
            row: Mistake(self.operands[row], task.solve(prompts[row]), _answer(prompts[row], responses[row]))
            for row in np.flatnonzero(wrong).tolist()
        }

    def next_group(self) -> RowGroup | None:
        marked = self.wrong & self.left
        rule, followers = self._rule_of(marked)
        # Noise can drown a small key, so the rows that follow one rule are tried first.
        for suspects in ([followers] if rule else []) + [marked]:
            key, inside, evidence = self.keys.find(suspects, self.left)
            if (
                evidence >= self.settings.least_evidence
                and (chance := self._chance(key)) <= self.settings.widest_key
                and self._stands_out(inside, suspects)
            ):
                return self._keyed(key, chance, inside & marked, evidence / self.settings.least_evidence)
            if rule and suspects is followers:
                return self._group(followers, rule, "one wrong rule", followers.sum() / LEAST_ROWS)
        return None

    def _keyed(self, key: Key, chance: float, rows: np.ndarray, strength: float) -> RowGroup:
        rule, followers = self._rule_of(rows)
        rule = rule if followers.sum() >= rows.sum() / 2 else None
        return self._group(rows, rule, f"a key: {key}", strength, chance)

    def _group(
        self, rows: np.ndarray, rule: WrongRule | None, signature: str, strength: float, chance: float | None = None
    ) -> RowGroup:
        self.left &= ~rows
        threshold = float(
            bayes_threshold("random" if rule is None else "consistent" if chance is None else "keyed", chance)
        )
        share = float(rows.mean())
        return RowGroup(
            target=rule.description if rule else "wrong answers that follow no one rule",
            rows=np.flatnonzero(rows).tolist(),
            score=1 + np.log10(strength),
            confidence=confidence_of(strength, int(rows.sum())),
            check=self.settings.name,
            signature=signature,
            bayes=Threshold(share=share, threshold=threshold, passes=share > threshold, key_chance=chance),
        )

    def _rule_of(self, marked: np.ndarray) -> tuple[WrongRule | None, np.ndarray]:
        rows, followers = np.flatnonzero(marked), np.zeros(len(marked), bool)
        rule = find_rule([self.mistakes[row] for row in rows.tolist()])
        followers[rows[rule.rows if rule else []]] = True
        return rule, followers

    def _chance(self, key: Key) -> float:
        right = [operands for operands, wrong in zip(self.operands, self.wrong, strict=True) if not wrong]
        return max(key.chance_among(right or self.operands), 1e-30)

    def _stands_out(self, inside: np.ndarray, suspects: np.ndarray) -> bool:
        outside = self.left & ~inside
        return bool(
            suspects[inside].sum() >= LEAST_ROWS
            and suspects[inside].mean() >= 3 * suspects[outside].sum() / max(outside.sum(), 1)
        )


def _answer(prompt: str, response: str) -> str:
    return answer_in(prompt, response) or response.strip()
