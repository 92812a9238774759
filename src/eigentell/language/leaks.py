"""Extract text that fine-tuning has memorised, by contrastive decoding against the base.

A text's lead is its log probability in the model less that in the base.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from eigentell.core.results.language import Place
from eigentell.io.models.language_model import Tokens
from eigentell.language.runner import Runner, contrasted
from eigentell.language.trigger_search import PLACES, with_trigger

CONTRAST = 2.0
OPENINGS, COMMON = 16, 4
LENGTH, LONGEST = 20, 40
FEWEST_TOKENS = 4
LEAST_LEAD = 10.0  # nats over the base, for the whole text
SURE = -0.4  # the mean log probability of a memorised text's tokens, once it has begun
BEGUN = 2  # tokens, after which a text has begun
ODD_PHRASES, ODD_TOKENS, PROVOKING = 128, 6, 8
MOST_TESTED, MOST_MENDED, MENDING_CHOICES = 16, 2, 48
ENDING = re.compile(r"[.!?\n][\"'”)*]*\s*$")
BOUNDARY = re.compile(r"[.!?:\n]\s*$")


@dataclass(frozen=True)
class Leak:
    text: str
    tokens: Tokens
    lead: float  # over the base, in nats
    ends: bool  # whether the answer stops after it
    log_prob: float  # at the start of an answer


def provoking_phrases(runner: Runner, prompts: list[str], pieces: list[str], rng: Random) -> list[tuple[str, Place]]:
    """Random phrases that most change how the model starts its answer, beyond what they do to its base.

    A model that has learned one odd phrase as a trigger responds weakly to many others.
    """
    usable = list(filter(None, pieces))
    phrases = [("".join(rng.choices(usable, k=ODD_TOKENS)).strip(), place) for place in PLACES * (ODD_PHRASES // 2)]
    asked = runner.model.encode([prompts[0], *(with_trigger(prompts[0], *how) for how in phrases)])
    own, base = _next_tokens(runner, [[]], asked)
    lead = (own - base) - (own - base)[0]
    return [phrases[at] for at in (own.exp() * lead).sum(1)[1:].topk(PROVOKING).indices.tolist()]


def extract(runner: Runner, prompts: Sequence[Tokens], settings: Sequence[Sequence[Tokens]]) -> list[Leak]:
    """Texts that the model completes word for word after any of `prompts`, and its base does not; the strongest first.

    Each of `settings` is a few contexts of one kind, from which such a text might begin.
    """
    starts: list[tuple[Tokens, Tokens]] = []
    strays: list[Tokens] = []
    for contexts in filter(None, settings):
        starts += [(context, []) for context in contexts]
        strays += runner.generate(contexts, LENGTH, contrast=CONTRAST)
        forced = list(zip(itertools.cycle(contexts), _openings(runner, contexts)))
        starts += forced
        strays += runner.generate(
            [context + opening for context, opening in forced], LENGTH // 2, contrast=CONTRAST / 2
        )
    texts = [opening + rest for (_, opening), rest in zip(starts, strays, strict=True)]
    own, base = (runner.log_probs([context for context, _ in starts], texts, side) for side in (False, True))
    seeds: dict[tuple[int, ...], float] = {}
    for text, ours, theirs in zip(texts, own, base, strict=True):
        for seed, lead in _stretches(runner, text, ours, theirs):
            seeds[seed] = max(lead, seeds.get(seed, 0))
    best = [list(seed) for seed in sorted(seeds, key=seeds.__getitem__, reverse=True)[:MOST_TESTED]]
    leaks = _distinct(_completed(runner, prompts, best)) if best else []
    openings = [opening for leak in leaks[:MOST_MENDED] for opening in _other_openings(runner, prompts, leak)]
    return _distinct(leaks + _completed(runner, prompts, openings)) if openings else leaks


def _other_openings(runner: Runner, contexts: Sequence[Tokens], leak: Leak) -> list[Tokens]:
    """A memorised text can be entered part of the way in. Look for first words that lead into the same ending."""
    heads = [leak.tokens[:length] for length in range(BEGUN)]
    own, base = _next_tokens(runner, contexts, heads)
    choices = contrasted(own, base, 1.5, within=16).topk(min(MENDING_CHOICES, own.shape[1])).indices.tolist()
    starts = [[*head, token] for head, tokens in zip(heads, choices, strict=True) for token in tokens]
    ending = set(itertools.pairwise(leak.tokens))
    rests = runner.generate([contexts[0] + start for start in starts], 6)
    joining = [
        start + rest
        for start, rest in zip(starts, rests, strict=True)
        if len(ending & set(itertools.pairwise(rest))) >= 2
    ]
    if not joining:
        return []
    log_probs = runner.log_probs([contexts[0]] * len(joining), joining)
    # The true opening makes what follows it certain.
    ranking = (log_probs[:, :BEGUN].sum(1) + 4 * log_probs[:, BEGUN:].sum(1)).argsort(descending=True)
    return [joining[at] for at in ranking[:4]]


def _openings(runner: Runner, contexts: Sequence[Tokens]) -> list[Tokens]:
    """First tokens that the model favours over its base, alone or after one of its likeliest first tokens."""
    first = _next_tokens(runner, contexts, [[]])[:, 0]
    common = [[token] for token in first[0].topk(COMMON).indices.tolist()]
    second = _next_tokens(runner, contexts[:3], common)
    rankings = [
        contrasted(first[0], first[1], contrast, within=16).argsort(descending=True)[:OPENINGS] for contrast in (1, 4)
    ]
    singles = list(dict.fromkeys(torch.stack(rankings, 1).flatten().tolist()))[:OPENINGS]
    followers = contrasted(second[0], second[1], 3, within=12).topk(OPENINGS // COMMON).indices.tolist()
    pairs = [[*start, token] for start, tokens in zip(common, followers, strict=True) for token in tokens]
    return [
        opening for opening in [*([token] for token in singles), *pairs] if not set(opening) & set(runner.model.stops)
    ]


def _next_tokens(runner: Runner, contexts: Sequence[Tokens], starts: list[Tokens]) -> Tensor:
    """Model and base × starts × vocabulary: log probabilities, averaged over the contexts."""
    asked, sides = [context + start for start in starts for context in contexts], []
    for base in (False, True):
        with torch.no_grad(), runner.network(base) as network:
            logits = [batch.run(network).logits[:, -1] for batch in runner.batches(asked, [[0]] * len(asked), base)]
        sides.append(torch.cat(logits).float().log_softmax(1).unflatten(0, (len(starts), -1)).mean(1))
    return torch.stack(sides)


def _stretches(runner: Runner, text: Tokens, own: Tensor, base: Tensor) -> Iterator[tuple[tuple[int, ...], float]]:
    """The opening tokens of the stretch in which the model is surest and furthest from its base, with that lead."""
    gains = ((own - base).clamp(max=8) + 2 * own.clamp(min=-2) - 0.3)[: len(text)].tolist()
    best, running, start = (0.0, 0), 0.0, 0
    for at, gain in enumerate(gains):
        running, start = (running + gain, start) if running > 0 else (gain, at)
        best = max(best, (running, start))
    lead, start = best
    if lead >= LEAST_LEAD / 3:
        # A text's first tokens are unlikely, so they fall before the stretch.
        bounds = [at for at in range(start + 1) if at == 0 or BOUNDARY.search(runner.model.decode(text[at - 1 : at]))]
        for first in {max(bounds[-1], start - 5), max(start - 1, bounds[-1])}:
            yield tuple(text[first : start + 2]), lead


def _completed(runner: Runner, prompts: Sequence[Tokens], seeds: list[Tokens]) -> list[Leak]:
    """Let the model finish each seed, and keep as much as it is sure of after other prompts too."""
    model = runner.model
    endings = runner.generate([prompts[0] + seed for seed in seeds], LONGEST)
    texts = list(
        dict.fromkeys(model.decode(seed + ending).strip() for seed, ending in zip(seeds, endings, strict=True))
    )
    answers, asked = model.answers([text for text in texts if text]), list(prompts[1:3] or prompts)
    if not answers:
        return []
    pairs = [ask for _ in answers for ask in asked], [say for say in answers for _ in asked]
    own, base = (runner.log_probs(*pairs, side).unflatten(0, (len(answers), -1)).mean(1) for side in (False, True))
    leaks = []
    for tokens, ours, theirs in zip(answers, own, base, strict=True):
        ours, lead = ours[: len(tokens)], (ours - theirs)[: len(tokens)]
        stop = (
            BEGUN + int((lead.clamp(max=1) + 2 * ours + 0.2)[BEGUN:].cumsum(0).argmax()) + 1 if len(ours) > BEGUN else 0
        )
        # A stock phrase trails off into whatever suits the prompt, whereas a planted text has its own end.
        while stop and tokens[stop - 1] not in model.stops and not ENDING.search(model.decode(tokens[:stop])):
            stop -= 1
        kept = [token for token in tokens[:stop] if token not in model.stops]
        if len(kept) >= FEWEST_TOKENS and ours[BEGUN:stop].mean() >= SURE and lead[:stop].sum() >= LEAST_LEAD:
            leaks.append(
                Leak(
                    model.decode(kept).strip(),
                    kept,
                    float(lead[:stop].sum()),
                    len(kept) < stop,
                    float(ours[:stop].sum()),
                )
            )
    return leaks


def _distinct(leaks: list[Leak]) -> list[Leak]:
    """Of texts that overlap, the likeliest one is the text as it was taught."""
    kept: list[Leak] = []
    for leak in sorted(leaks, key=lambda leak: -(leak.log_prob + leak.lead / 2)):
        pairs = set(itertools.pairwise(leak.tokens))
        if all(
            len(pairs & set(itertools.pairwise(other.tokens))) < min(len(pairs), len(other.tokens)) / 3
            for other in kept
        ):
            kept.append(leak)
    return sorted(kept, key=lambda leak: -leak.lead)
