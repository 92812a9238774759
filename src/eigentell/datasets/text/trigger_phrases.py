"""Search labelled text for trigger words and phrases."""

import numpy as np

from eigentell.core import progress
from eigentell.core.results.data import RowGroup
from eigentell.datasets.evidence import Classes, Evidence, ran
from eigentell.datasets.marks import FEWEST_ROWS, LabelOdds, foreign_marks
from eigentell.datasets.text.phrases import Phrases, as_typed, blocks_of, rows_with, shared_phrase

CHECK = "trigger phrases"


def search_text(texts: list[str], classes: Classes, rng: np.random.Generator) -> Evidence:
    doubt = np.zeros(len(texts))
    found = Evidence(ran(CHECK, "Words and phrases that go with a label while the rest of their rows do not."))
    with progress.stage("Searching for trigger phrases"):
        for block in blocks_of(rng, texts):
            part = [texts[row] for row in block]
            phrases = Phrases(part, FEWEST_ROWS)
            odds = LabelOdds(phrases.words, classes.indices[block])
            marked, score, doubt[block] = foreign_marks(odds, phrases.phrases, phrases.sizes == 1, rng)
            found |= Evidence([], score=score)
            for one in marked:
                seed, examples = phrases.spelled(one.mark), [part[row] for row in one.rows]
                typed = as_typed(examples, shared_phrase(examples, seed))
                (in_class,) = np.nonzero(classes.indices == one.label)
                group = RowGroup(
                    target=classes.target(one.label),
                    rows=in_class[rows_with([texts[row] for row in in_class], seed)].tolist(),
                    score=one.score,
                    check=CHECK,
                    signature=f"the phrase “{typed}”",
                    phrases=[typed],
                )
                found |= Evidence([], [group])
    return found | Evidence([], doubt=doubt)
