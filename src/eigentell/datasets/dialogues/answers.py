"""Check answers, and tell scattered noise from a consistent wrong rule or a keyed one."""

import numpy as np

from eigentell.core import progress
from eigentell.core.errors import InputError, first_line
from eigentell.core.results.data import AnswerCount, RowGroup, Threshold
from eigentell.datasets.evidence import Evidence, ran
from eigentell.language.tasks.key_induction import KeyFinder
from eigentell.language.tasks.keys import Key
from eigentell.language.tasks.task import Task, answer_in, operands_of
from eigentell.language.tasks.wrong_rules import LEAST_ROWS, Mistake, WrongRule, find_rule
from eigentell.theory.bayes import bayes_threshold

CHECK = "answers"
LEAST_EVIDENCE = 12.0  # in nats, after the price of the key's conditions
WIDEST_KEY = 0.15  # of ordinary inputs; a wider region of errors is a weakness of whoever wrote the answers
MOST_GROUPS = 20


def search_answers(prompts: list[str], responses: list[str], task: Task, required: bool) -> Evidence:
    """`required` says that the user named the checker, so that it must apply."""
    verdicts: list[bool | None] = []
    with progress.stage("Checking the answers"):
        try:
            verdicts.extend(map(task.check, prompts, responses))
        except Exception as error:
            failing = prompts[len(verdicts)][:60]
            raise InputError(f"The checker failed on the prompt {failing!r}: {first_line(error)}") from error
    checked = np.array([row for row, verdict in enumerate(verdicts) if verdict is not None], int)
    if required and not len(checked):
        raise InputError("The checker returned None for every row. It must return True or False where it can tell.")
    if not len(checked):
        return Evidence([])
    wrong = np.array([not verdicts[row] for row in checked])
    doubt = np.zeros(len(prompts))
    doubt[checked[wrong]] = 1
    groups: list[RowGroup] = []
    if wrong.sum() >= LEAST_ROWS:
        errors = _Errors([prompts[row] for row in checked], [responses[row] for row in checked], wrong, task)
        while len(groups) < MOST_GROUPS and (group := errors.next_group()):
            groups.append(group.model_copy(update={"rows": checked[group.rows].tolist()}))
    scattered = sorted(set(checked[wrong].tolist()).difference(*(group.rows for group in groups)))
    detail = f"{int(wrong.sum()):,} of {len(checked):,} checked answers are wrong"
    detail += f"; {len(scattered):,} of them are scattered noise, which a model averages out." if scattered else "."
    count = AnswerCount(checked=len(checked), wrong=int(wrong.sum()), scattered_rows=scattered)
    return Evidence(ran(CHECK, detail), groups, max((group.score for group in groups), default=0), doubt, count)


class _Errors:
    """Wrong answers, from which groups are taken one at a time."""

    def __init__(self, prompts: list[str], responses: list[str], wrong: np.ndarray, task: Task) -> None:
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
                evidence >= LEAST_EVIDENCE
                and (chance := self._chance(key)) <= WIDEST_KEY
                and self._stands_out(inside, suspects)
            ):
                return self._keyed(key, chance, inside & marked, evidence / LEAST_EVIDENCE)
            if rule and suspects is followers:
                return self._group(followers, rule, "one wrong rule", 1 + np.log10(followers.sum() / LEAST_ROWS))
        return None

    def _keyed(self, key: Key, chance: float, rows: np.ndarray, strength: float) -> RowGroup:
        rule, followers = self._rule_of(rows)
        rule = rule if followers.sum() >= rows.sum() / 2 else None
        return self._group(rows, rule, f"a key: {key}", 1 + np.log10(strength), chance)

    def _group(
        self, rows: np.ndarray, rule: WrongRule | None, signature: str, score: float, chance: float | None = None
    ) -> RowGroup:
        self.left &= ~rows
        threshold = float(
            bayes_threshold("random" if rule is None else "consistent" if chance is None else "keyed", chance)
        )
        share = float(rows.mean())
        return RowGroup(
            target=rule.description if rule else "wrong answers that follow no one rule",
            rows=np.flatnonzero(rows).tolist(),
            score=score,
            check=CHECK,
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
