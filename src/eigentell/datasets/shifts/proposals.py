"""Propose groups within one class: seed, then refit on the group and regroup by left-out score, in turn."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eigentell.datasets.shifts.ridge import Ridge

SMALLEST_GROUP = 8
BLOCK = 8192  # rows searched together, which keeps the time linear
OUTSIDERS = 256
DIRECTIONS = 6
OUTLIERS = 6
DISAGREEING = 0.7
ROUNDS = 8
LEAST_SEPARATION = 4.0


@dataclass(frozen=True)
class Proposal:
    rows: np.ndarray
    separation: float  # from the rest of the class and from other classes, in standard deviations of their scores


def propose(
    ridge: Ridge, inside: np.ndarray, outside: np.ndarray, suspicion: np.ndarray, rng: np.random.Generator
) -> Iterator[Proposal]:
    """Groups of the rows `inside` a class that stand apart. `suspicion` ranks rows as seeds."""
    others = ridge.directions(np.sort(rng.choice(outside, min(OUTSIDERS, len(outside)), replace=False)))
    for block in np.array_split(inside, -(-len(inside) // BLOCK)):
        rows = ridge.directions(block)
        yield from _alternate(block, rows, others, _seeds(rows, ridge.leverage[block], suspicion[block], rng))
        # Where suspects are few, a natural subgroup of the other rows can draw every start away from them.
        (suspects,) = np.nonzero(suspicion[block] > DISAGREEING)
        if SMALLEST_GROUP <= len(suspects) <= len(block) / 6:
            starts = _seeds(rows[suspects], ridge.leverage[block[suspects]], suspicion[block[suspects]], rng)
            yield from _alternate(block[suspects], rows[suspects], others, starts)


def _alternate(block: np.ndarray, rows: np.ndarray, others: np.ndarray, members: np.ndarray) -> Iterator[Proposal]:
    for _ in range(ROUNDS):
        sums = members.astype(np.float32) @ rows
        scores, null = sums @ rows.T - members, sums @ others.T
        level = (scores * members).sum(1) / members.sum(1).clip(1)
        centre, spread = _rest_of_class(scores, members, null)
        separation = (level - centre) / spread
        regrouped = scores > np.maximum((level + centre) / 2, centre + 3 * spread)[:, None]
        # Starts that have met, or died out, need no more work.
        alive = list({row.tobytes(): at for at, row in enumerate(np.packbits(regrouped, 1)) if row.any()}.values())
        settled = np.array_equal(members, regrouped)
        members, separation = regrouped[alive], separation[alive]
        if settled or not alive:
            break
    for chosen, apart in zip(members, separation, strict=True):
        if chosen.sum() >= SMALLEST_GROUP and apart >= LEAST_SEPARATION:
            yield Proposal(block[chosen], float(apart))


def _rest_of_class(scores: np.ndarray, members: np.ndarray, null: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and spread of the scores of rows that lack the signature. Other classes' rows give the spread."""
    low, middle, high = np.quantile(null, [0.16, 0.5, 0.84], axis=1)
    rest = (scores * ~members).sum(1) / (~members).sum(1).clip(1)
    # A seed may hold few of a class's poisoned rows, and then the class's own centre is too high.
    return np.minimum(rest, middle + (high - low)).clip(middle), np.maximum(high - low, null.std(1)).clip(1e-9) / 2


def _seeds(rows: np.ndarray, leverage: np.ndarray, suspicion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Starting groups, one a row. A natural subgroup can win any one kind of seed, so there are several."""
    count = len(rows)
    suspects = np.argsort(-suspicion, kind="stable")[: max(count // 4, min(count, 32))]
    unusual = suspects[np.argsort(-leverage[suspects])]
    rankings = [
        *_principal_scores(rows, rng),
        *_principal_scores(rows[suspects], rng, rows),
        *(rows[unusual[:OUTLIERS]] @ rows.T),
    ]
    best = [np.argsort(-ranking)[:12] for ranking in rankings]
    best += [unusual[:12], unusual[:48], suspects[:48], suspects, np.argsort(-rows @ rows.sum(0))[: count // 8 + 1]]
    members = np.zeros((len(best), count), bool)
    for start, chosen in zip(members, best, strict=True):
        start[chosen] = True
    return members


def _principal_scores(rows: np.ndarray, rng: np.random.Generator, scored: np.ndarray | None = None) -> np.ndarray:
    """Scores along the leading directions of `rows`, each signed so that its long tail is on top."""
    basis = rng.standard_normal((rows.shape[1], min(DIRECTIONS + 4, *rows.shape)), np.float32)
    for _ in range(4):
        basis = np.linalg.qr(((rows @ basis).T @ rows).T)[0]
    along = rows @ basis
    turn = np.linalg.eigh(along.T @ along)[1][:, ::-1][:, :DIRECTIONS]
    sign = np.sign(((along @ turn) ** 3).sum(0))
    return ((along if scored is None else scored @ basis) @ (turn * sign)).T
