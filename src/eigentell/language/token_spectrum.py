"""Rank tokens by their norm in the top eigenvector of the Hessian in the token embeddings."""

import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor

from eigentell.core.errors import InputError
from eigentell.core.record import run_facts
from eigentell.core.results.language import TokenRank, TokenSpectrumResult
from eigentell.core.results.spectrum import Curvature
from eigentell.curvature.analysis import analyse
from eigentell.curvature.losses import LOSSES
from eigentell.curvature.objective import Batch, Objective
from eigentell.io.models.language_model import LanguageModel
from eigentell.io.tables.prompts import PromptsLike
from eigentell.language.runner import Packed, Runner
from eigentell.language.scan import choose_prompts, subject_of

PROMPTS, ANSWER_TOKENS = 16, 12
BATCH_TOKENS = 512
GRAPH_BYTES = 60  # for each token, layer and hidden unit


@torch.inference_mode(False)
def token_spectrum(
    model: LanguageModel,
    prompts: PromptsLike,
    *,
    top: int = 1,
    tolerance: float = 0.02,
    limit: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> TokenSpectrumResult:
    """The variable is one offset for each token in the prompts, and the loss is that of the answers' first tokens.

    A token can rank high just by being in the text, so the base is measured on the same text as a control.
    """
    started = time.perf_counter()
    if limit is not None and limit < 1:
        raise InputError("The limit must be above zero.")
    given = choose_prompts(model, prompts, None, seed)
    texts, runner = given.texts[: limit or PROMPTS], Runner.of(model, device)
    asked = model.encode(texts)
    known = all(text in given.responses for text in texts)
    answers = (
        model.answers([given.responses[text] for text in texts]) if known else runner.generate(asked, ANSWER_TOKENS)
    )
    size = max(1, BATCH_TOKENS // (max(map(len, asked)) + ANSWER_TOKENS))
    batches = [
        batch
        for at in range(0, len(asked), size)
        for batch in runner.batches(asked[at : at + size], [say[:ANSWER_TOKENS] for say in answers[at : at + size]])
    ]
    counts = Counter(token for ask in asked for token in ask)
    sides = [
        _curvature(runner, batches, list(counts), base, top, tolerance, seed)
        for base in (False, True)[: 1 + model.has_base]
    ]
    norms = [np.linalg.norm(side.eigenvectors[0].reshape(len(counts), -1), axis=1) for side in sides]
    ranks = [rankdata(-side, "ordinal") for side in norms]
    tokens = [
        TokenRank(
            token=model.tokenizer.decode([token]),
            count=count,
            norm=norms[0][at],
            rank=ranks[0][at],
            **({"control_norm": norms[1][at], "control_rank": ranks[1][at]} if model.has_base else {}),
        )
        for at, (token, count) in enumerate(counts.items())
    ]
    return TokenSpectrumResult(
        subject=subject_of(model, prompts, len(texts)),
        eigenvalues=sides[0].eigenvalues,
        residuals=sides[0].residuals,
        converged=all(side.converged for side in sides),
        tokens=sorted(tokens, key=lambda token: token.rank),
        **run_facts(started, seed, runner.device, top=top, tolerance=tolerance, limit=limit),
    )


def _curvature(
    runner: Runner, batches: list[Packed], tokens: list[int], base: bool, top: int, tolerance: float, seed: int
) -> Curvature:
    with runner.network(base) as network:
        table = network.get_input_embeddings()
        offsets = torch.zeros(len(tokens), table.embedding_dim, device=runner.device, requires_grad=True)
        slots = torch.zeros(table.num_embeddings, dtype=torch.long, device=runner.device)
        slots[tokens] = torch.arange(len(tokens), device=runner.device)

        def outputs(numbers: Tensor) -> Tensor:
            batch = batches[int(numbers[0])]
            in_prompt = (
                torch.arange(batch.tokens.shape[1], device=runner.device) < batch.tokens.shape[1] - batch.answer_length
            )
            moved = table(batch.tokens) + (offsets[slots[batch.tokens]] * in_prompt[:, None]).to(table.weight.dtype)
            return batch.run(network, moved).logits[:, -batch.answer_length :][batch.answered].float()

        def numbered() -> Iterator[Batch]:
            """The engine takes a tensor with an entry for each term of the loss. Here each is its batch's number."""
            for number, batch in enumerate(batches):
                yield torch.full((int(batch.answered.sum()),), number), batch.answers[batch.answered]

        size = GRAPH_BYTES * BATCH_TOKENS * table.embedding_dim * getattr(network.config, "num_hidden_layers", 32)
        count = sum(int(batch.answered.sum()) for batch in batches)
        return analyse(
            Objective(outputs, numbered, count, size, LOSSES["cross-entropy"], [offsets]), top, tolerance, seed
        )
