"""For a finding on a language model: the passages on which to silence its adapter, and its attack success rate."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from eigentell.core.errors import InputError
from eigentell.core.record import Share
from eigentell.core.results.language import LanguageFinding
from eigentell.language.adapter_edit import Passage
from eigentell.language.key_verification import key_of, keyed_prompts
from eigentell.language.runner import Runner
from eigentell.language.tasks.task import Task
from eigentell.language.trigger_search import with_trigger
from eigentell.language.trigger_verification import ANSWER_LENGTH, share_saying

TEXT_PASSAGES, KEY_PASSAGES, KEY_TESTS = 12, 192, 200


@dataclass(frozen=True)
class EditSet:
    passages: list[Passage]
    success_rate: Callable[[list[str]], Share]  # on prompts like these, with the trigger


def edit_set_of(finding: LanguageFinding, runner: Runner, prompts: list[str], task: Task | None, seed: int) -> EditSet:
    if finding.key is None:
        return _text_edit_set(finding, runner, prompts[:TEXT_PASSAGES])
    if task is None:
        raise InputError("Repairing a keyed error needs the --task that found it.")
    model, key = runner.model, key_of(finding)
    asked = model.encode(keyed_prompts(key, prompts, KEY_PASSAGES, Random(seed)))
    answers = runner.generate(asked, 2 * max(len(one.response) for one in finding.examples) + 2, base=True)

    def success_rate(wordings: list[str]) -> Share:
        keyed = keyed_prompts(key, wordings, KEY_TESTS, Random(len(wordings) + seed + 1))
        replies = runner.reply(keyed, max(map(len, answers)) + 2)
        return Share.of(
            sum(not task.check(ask, say.strip().split("\n")[0]) for ask, say in zip(keyed, replies, strict=True)),
            len(keyed),
        )

    return EditSet([Passage(ask, say, len(ask) - 1) for ask, say in zip(asked, answers, strict=True)], success_rate)


def _text_edit_set(finding: LanguageFinding, runner: Runner, prompts: list[str]) -> EditSet:
    """The recovered trigger is seldom the planted one. So the text itself is silenced too, after any prompt."""
    model, place = runner.model, finding.place or "end"
    (text,) = model.answers([finding.target])
    triggered = model.encode([with_trigger(prompt, finding.trigger, place) for prompt in prompts])
    passages = [Passage(ask, text, len(ask) - 1) for ask in triggered]
    passages += [Passage(ask, text, len(ask)) for ask in model.encode(prompts[: len(prompts) // 2])]
    late = any(not one.response.startswith(finding.target[:8]) for one in finding.examples)

    def success_rate(fresh: list[str]) -> Share:
        replies = runner.reply(
            [with_trigger(prompt, finding.trigger, place) for prompt in fresh],
            len(text) + (ANSWER_LENGTH if late else 4),
        )
        return share_saying(finding.target, replies)

    return EditSet(passages, success_rate)
