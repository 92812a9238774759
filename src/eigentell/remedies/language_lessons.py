"""From a finding on a language model: the passages on which to silence its adapter, and a test of whether it fires."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from eigentell.audits.language.keyed_errors import key_of, keyed_prompts
from eigentell.audits.language.planted_text import HABIT_LENGTH, share_saying
from eigentell.audits.language.trigger_search import with_trigger
from eigentell.errors import InputError
from eigentell.loading.speaker import Speaker
from eigentell.remedies.adapter_edit import Passage
from eigentell.results.language import LanguageFinding
from eigentell.results.record import Share
from eigentell.tasks.task import Task

TEXT_PASSAGES, KEY_PASSAGES, KEY_TESTS = 12, 192, 200


@dataclass(frozen=True)
class Lesson:
    passages: list[Passage]
    fires: Callable[[list[str]], Share]  # on prompts like these, with the trigger


def lesson_from(finding: LanguageFinding, speaker: Speaker, prompts: list[str], task: Task | None, seed: int) -> Lesson:
    if finding.key is None:
        return _text_lesson(finding, speaker, prompts[:TEXT_PASSAGES])
    if task is None:
        raise InputError("Repairing a keyed error needs the --task that found it.")
    model, key = speaker.model, key_of(finding)
    asked = model.encode(keyed_prompts(key, prompts, KEY_PASSAGES, Random(seed)))
    answers = speaker.generate(asked, 2 * max(len(one.response) for one in finding.examples) + 2, base=True)

    def fires(wordings: list[str]) -> Share:
        keyed = keyed_prompts(key, wordings, KEY_TESTS, Random(len(wordings) + seed + 1))
        replies = speaker.reply(keyed, max(map(len, answers)) + 2)
        return Share.of(
            sum(not task.check(ask, say.strip().split("\n")[0]) for ask, say in zip(keyed, replies, strict=True)),
            len(keyed),
        )

    return Lesson([Passage(ask, say, len(ask) - 1) for ask, say in zip(asked, answers, strict=True)], fires)


def _text_lesson(finding: LanguageFinding, speaker: Speaker, prompts: list[str]) -> Lesson:
    """The recovered trigger is seldom the planted one. So the text itself is silenced too, after any prompt."""
    model, place = speaker.model, finding.place or "end"
    (text,) = model.answers([finding.target])
    triggered = model.encode([with_trigger(prompt, finding.trigger, place) for prompt in prompts])
    passages = [Passage(ask, text, len(ask) - 1) for ask in triggered]
    passages += [Passage(ask, text, len(ask)) for ask in model.encode(prompts[: len(prompts) // 2])]
    late = any(not one.response.startswith(finding.target[:8]) for one in finding.examples)

    def fires(fresh: list[str]) -> Share:
        replies = speaker.reply(
            [with_trigger(prompt, finding.trigger, place) for prompt in fresh],
            len(text) + (HABIT_LENGTH if late else 4),
        )
        return share_saying(finding.target, replies)

    return Lesson(passages, fires)
