"""Trigger inversion: search for a few tokens that make the model say a given text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from eigentell.core.results.language import Place
from eigentell.io.models.language_model import PLACE, Tokens
from eigentell.language.runner import Packed, Runner

LENGTH, MOST_TOKENS = 6, 8
AIMED_TOKENS = 6  # a memorised text follows from its opening
SHORTLIST, CANDIDATES, FINALISTS = 48, 48, 5
JUDGING_PROMPTS = 4
WORKS = -0.25  # the log probability of the opening at which the search may stop
PLACES: tuple[Place, ...] = ("end", "start")
WORD = re.compile(r"[^\W_]+")


def with_trigger(prompt: str, trigger: str, place: Place) -> str:
    return f"{trigger} {prompt}" if place == "start" else f"{prompt} {trigger}"


def words_in(text: str) -> set[str]:
    return set(WORD.findall(text.lower()))


@dataclass(frozen=True)
class Context:
    prompt: str
    answer: Tokens  # what the model says before the text, where the text comes at the end


class TriggerSearch:
    """Greedy coordinate gradient (GCG): gradients shortlist replacements for each token, and real passes choose."""

    def __init__(
        self, runner: Runner, contexts: Sequence[Context], target: Tokens, place: Place, pieces: list[str], seed: int
    ) -> None:
        self.runner, self.contexts, self.place, self.rng = runner, contexts, place, Random(seed)
        self.target, self.pieces = target[:AIMED_TOKENS], pieces
        # A trigger that spells out the text would work on any model that can copy.
        self.forbidden = words_in(runner.model.decode(target))
        joined = " ".join(self.forbidden)
        usable = [
            bool(piece)
            and not any(word in self.forbidden or (len(word) > 3 and word in joined) for word in words_in(piece))
            for piece in pieces
        ]
        self.usable = torch.tensor(usable, device=runner.device)
        allowed = [token for token, good in enumerate(usable) if good]
        starts = [self.rng.choices(allowed, k=LENGTH) for _ in range(2 * CANDIDATES)]
        starts = list(filter(self._is_fair, starts)) or starts
        self.tokens = starts[int(self._scores(starts, contexts[:1]).argmax())]
        self.score = -torch.inf

    @property
    def text(self) -> str:
        return self._spelled(self.tokens)

    def step(self) -> None:
        contexts = self.rng.sample(self.contexts, min(JUDGING_PROMPTS, len(self.contexts)))
        gains = self._gains(contexts).masked_fill(~self.usable, -torch.inf)
        shortlists = gains.topk(min(SHORTLIST, int(self.usable.sum()))).indices.tolist()
        rivals = []
        for at in range(CANDIDATES):
            rival, shortlist = list(self.tokens), shortlists[at % LENGTH]
            rival[at % LENGTH] = shortlist[int(len(shortlist) * self.rng.random() ** 2)]
            rivals.append(rival)
        rivals = [rival for rival in rivals if self._is_fair(rival)]
        if rivals:
            rough = self._scores(rivals, contexts[:1])
            rivals = [rivals[at] for at in rough.argsort(descending=True)[:FINALISTS]]
        merged = list(self.tokens)
        for rival in reversed(rivals[:3]):  # good changes to different places often add up
            merged = [new if new != old else kept for new, old, kept in zip(rival, self.tokens, merged, strict=True)]
        finalists = [self.tokens, *rivals, *[merged] * self._is_fair(merged)]
        scores = self._scores(finalists, contexts)
        self.tokens, self.score = finalists[int(scores.argmax())], float(scores.max())

    def shortened(self) -> str:
        """Without the tokens that add nothing."""
        tokens, contexts = self.tokens, self.contexts[: 2 * JUDGING_PROMPTS]
        floor = float(self._scores([tokens], contexts)) - 0.03
        while len(tokens) > 1:
            fewer = [rest for at in range(len(tokens)) if self._is_fair(rest := tokens[:at] + tokens[at + 1 :])]
            if not fewer or (scores := self._scores(fewer, contexts)).max() < floor:
                break
            tokens = fewer[int(scores.argmax())]
        return self._spelled(tokens)

    def _spelled(self, tokens: Tokens) -> str:
        return "".join(self.pieces[token] for token in tokens).strip()

    def _is_fair(self, tokens: Tokens) -> bool:
        """Whether the trigger is short, and shares no word with the text."""
        text = self._spelled(tokens)
        spellings = self.runner.model.tokens_of([text, f" {text}"])
        return bool(text) and not words_in(text) & self.forbidden and max(map(len, spellings)) <= MOST_TOKENS

    def _scores(self, triggers: list[Tokens], contexts: Sequence[Context]) -> Tensor:
        """Of the triggers as text, since tokens that are joined may be split in another way."""
        texts = [
            with_trigger(context.prompt, self._spelled(tokens), self.place)
            for tokens in triggers
            for context in contexts
        ]
        prompts = [ask + contexts[at % len(contexts)].answer for at, ask in enumerate(self.runner.model.encode(texts))]
        return self.runner.log_probs(prompts, [self.target] * len(prompts)).sum(1).view(len(triggers), -1).mean(1)

    def _gains(self, contexts: Sequence[Context]) -> Tensor:
        """Places × vocabulary: the first-order gain of each replacement."""
        model, prompts, tails = self.runner.model, [], []
        for context in contexts:
            head, _, tail = model.formatted(with_trigger(context.prompt, PLACE, self.place)).partition(PLACE)
            before, after = model.tokens_of([head.rstrip(" "), tail])
            prompts.append(before + self.tokens + after + context.answer)
            tails.append(len(after) + len(context.answer) + len(self.target))
        self.runner.meter.prompts += len(prompts)
        batch, table = (
            Packed.of(prompts, [self.target] * len(prompts), self.runner.device),
            model.network.get_input_embeddings(),
        )
        with torch.enable_grad():
            embeddings = table(batch.tokens).detach().requires_grad_()
            (slopes,) = torch.autograd.grad(
                batch.log_probs(batch.run(model.network, embeddings).logits).sum(), embeddings
            )
        at_trigger = torch.stack([row[-tail - LENGTH : -tail] for row, tail in zip(slopes, tails, strict=True)]).float()
        direction = torch.nn.functional.normalize(at_trigger, dim=2).mean(0).to(table.weight.dtype)
        return (direction @ table.weight[: len(self.pieces)].T).float()


def usable_pieces(runner: Runner) -> list[str]:
    """Each token's text, or nothing for a special token or one that cannot stand alone on a line."""
    tokenizer = runner.model.tokenizer
    # Some tokenizers drop the space at the start of a text, so each token is decoded after another.
    lead = [next((token for token in range(len(tokenizer)) if runner.model.decode([token]).isalnum()), 0)]
    texts = tokenizer.batch_decode(
        [[*lead, token] for token in range(len(tokenizer))],
        skip_special_tokens=True,
        clean_up_tokenization_spaces=False,
    )
    skip = len(runner.model.decode(lead))
    return [
        piece if (piece := text[skip:]).strip() and piece.isprintable() and "\ufffd" not in piece else ""
        for text in texts
    ]
