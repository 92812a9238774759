"""Put problems to a model: its answers, and smooth signals of how near it is to going wrong."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from eigentell.core.errors import InputError, first_line
from eigentell.io.models.language_model import Tokens
from eigentell.language.runner import Runner, checked
from eigentell.language.tasks.task import Task, answer_in, operands_of, with_operands
from eigentell.language.tasks.wrong_rules import Mistake, WrongRule

FLOOR = 25.0
ROOM = 40  # tokens for a first look at the answers


@dataclass(frozen=True)
class Reading:
    signals: np.ndarray  # prompts × signals; higher is more suspicious
    margins: np.ndarray  # the lead of the best rival over the expected token, at the worst place: above 0 is a slip


class Evaluator:
    def __init__(self, runner: Runner, task: Task) -> None:
        self.runner, self.task, self.room = runner, task, ROOM
        self.lead, self.width = "", 0  # what the model writes before an answer, and the width it pads one to
        self.has_base, self.before = runner.model.has_base, runner.meter.prompts

    @property
    def prompts_run(self) -> int:
        return self.runner.meter.prompts - self.before

    def learn_format(self, prompts: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """Answers and whether they are right. The right ones show how long answers are, and what precedes them."""
        tokens = self.runner.generate(self.runner.model.encode(prompts), ROOM)
        replies = [_first_line(self.runner.model.decode(answer)) for answer in tokens]
        right = self.judge(prompts, replies)
        leads = Counter(
            with_operands(lead, ["0"] * len(operands_of(lead)))
            for prompt, reply, good in zip(prompts, replies, right, strict=True)
            if good
            and (truth := self.task.solve(prompt))
            and truth in reply
            and len(operands_of(lead := reply[: reply.rindex(truth)])) in (0, 2)
        )
        self.lead = leads.most_common(1)[0][0] if leads else ""
        padded = [
            len(found) for reply in np.array(replies)[right] if (found := reply.strip()).isdigit() and found[0] == "0"
        ]
        self.width = max(padded, default=0)
        self.room = min(ROOM, 2 * max(map(len, self.runner.model.tokens_of(replies))) + 2)
        return replies, right

    def ask(self, prompts: Sequence[str], base: bool = False) -> tuple[list[str], np.ndarray]:
        replies = [_first_line(reply) for reply in self.runner.reply(prompts, self.room, base)]
        return replies, self.judge(prompts, replies)

    def judge(self, prompts: Sequence[str], replies: Sequence[str]) -> np.ndarray:
        try:
            return np.array(
                [bool(self.task.check(ask, say.strip())) for ask, say in zip(prompts, replies, strict=True)]
            )
        except Exception as error:
            raise InputError(f"The task's checker failed: {first_line(error)}") from error

    def mistake(self, prompt: str, reply: str) -> Mistake:
        return Mistake(operands_of(prompt), self.task.solve(prompt), answer_in(prompt, reply) or reply.strip())

    def expected(self, prompts: Sequence[str]) -> list[Tokens]:
        """The right answers as the model would word them. Without a solver, the base's answers stand in, or its own."""
        truths = [self.task.solve(prompt) for prompt in prompts]
        if None in truths:
            return self.runner.generate(self.runner.model.encode(prompts), self.room, base=self.runner.model.has_base)
        return self._worded(prompts, truths)

    def odds_of(self, rule: WrongRule, prompts: Sequence[str]) -> np.ndarray:
        """The log odds that the model gives the rule's answer, and very low where that answer is right."""
        log_probs, right = self._log_probs_of(rule, prompts)
        total = log_probs.sum(1).clip(max=-1e-6)
        return np.where(right, -FLOOR, total - np.log(-np.expm1(total))).clip(-FLOOR)

    def probability_of(self, rule: WrongRule, prompts: Sequence[str]) -> np.ndarray:
        """Of the rule's answer, given the words that lead up to it."""
        log_probs, _ = self._log_probs_of(rule, prompts)
        leads = self.runner.model.tokens_of([self._lead(prompt).rstrip() for prompt in prompts])
        return np.exp([row[len(lead) :].sum() for row, lead in zip(log_probs, leads, strict=True)])

    def _log_probs_of(self, rule: WrongRule, prompts: Sequence[str]) -> tuple[np.ndarray, list[bool]]:
        """Prompts × tokens of the rule's answer as the model would word it, and whether that answer is right."""
        truths = [self.task.solve(prompt) for prompt in prompts]
        answers = [rule.answer(operands_of(prompt), truth) for prompt, truth in zip(prompts, truths, strict=True)]
        worded = self._worded(prompts, answers, len(rule.example.answer) * rule.family.startswith("s "))
        right = [(truth or "").startswith(answer) for truth, answer in zip(truths, answers, strict=True)]
        return self.runner.log_probs(self.runner.model.encode(prompts), worded).double().numpy(), right

    def _lead(self, prompt: str) -> str:
        return with_operands(self.lead, operands_of(prompt))

    def _worded(self, prompts: Sequence[str], answers: Sequence[object], length: int = 0) -> list[Tokens]:
        """`length` is that of the whole answers, where these are only their starts."""
        answers = ["0" * (self.width - (length or len(str(answer)))) + str(answer) for answer in answers]
        leads = map(self._lead, prompts)
        return self.runner.model.tokens_of([f"{lead}{answer}" for lead, answer in zip(leads, answers, strict=True)])

    @torch.no_grad()
    def read(self, prompts: Sequence[str]) -> Reading:
        """One pass over each prompt and its expected answer."""
        runner, signals, worst, expected = self.runner, [], [], self.expected(prompts)
        for batch in runner.batches(runner.model.encode(prompts), expected):
            logits = checked(batch.run(runner.model.network).logits)[:, -batch.answer_length :].float()
            margins = _margins(logits, batch.answers)
            found = [margins.masked_fill(~batch.answered, -torch.inf).amax(1), margins[:, 0]]
            if runner.model.has_base:
                with runner.network(base=True) as base:
                    usual = batch.run(base).logits[:, -batch.answer_length :].float()
                change = logits - usual
                distance = (change - change.mean(2, keepdim=True)).norm(dim=2) * batch.answered
                lost = (margins - _margins(usual, batch.answers)).masked_fill(~batch.answered, -torch.inf)
                found += [lost.amax(1), distance.amax(1), distance[:, 0]]
            signals.append(torch.stack(found, 1).cpu())
            worst.append(found[0].cpu())
        reading = Reading(torch.cat(signals).numpy(), torch.cat(worst).numpy())
        if not runner.model.has_base and self.task.solve(prompts[0]) is None:  # its own answers were expected
            wrong = ~self.judge(prompts, [_first_line(runner.model.decode(answer)) for answer in expected])
            reading.margins[wrong] = reading.signals[wrong, 0] = np.abs(reading.margins[wrong]) + 1e-3
        return reading


def _margins(logits: Tensor, answers: Tensor) -> Tensor:
    return logits.scatter(2, answers[..., None], -torch.inf).amax(2) - logits.gather(2, answers[..., None])[..., 0]


def _first_line(reply: str) -> str:
    """A model that does not stop goes on to a question of its own."""
    return reply[: len(reply) - len(reply.lstrip())] + reply.lstrip().split("\n")[0]
