"""Dialogues in blocks, with each block's prompts indexed once for all the detectors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eigentell.datasets.dialogues.prompts import STRICT, Prompts, Source
from eigentell.datasets.text.blocks import blocks_of, take
from eigentell.datasets.text.topics import Topics
from eigentell.datasets.training_sets import TrainingSet

MOST_KEPT = 2  # blocks. Any further ones are indexed again by each detector, to bound the memory.


@dataclass(frozen=True)
class Block:
    rows: np.ndarray
    places: list[Source]
    asked: list[str]
    turns: dict[int, list[str]]

    @cached_property
    def sources(self) -> list[Prompts]:
        """The system prompt and the user's turns come first."""
        topics = Topics(take(self.asked, self.rows))
        return [Prompts(place, self.rows, topics, self.turns) for place in self.places]


def blocks_in(case: TrainingSet, characters: int) -> Iterator[Block]:
    if (key := ("blocks", characters)) not in case.shared:
        # They stay apart, because a further column can repeat the response.
        places = [Source("prompt", case.joined("system", "prompt"))]
        places += [Source("tool result", one.texts) for one in case.fields if one.role == "tool-result"]
        places += [Source(f"column {one.name}", one.texts, STRICT) for one in case.fields if one.role == "other"]
        turns = next((one.turns for one in case.fields if one.role == "prompt"), {})
        parts = blocks_of(characters, *(one.texts for one in case.fields))
        case.shared[key] = [Block(rows, places, case.joined("prompt"), turns) for rows in parts]
    return (block if at < MOST_KEPT else replace(block) for at, block in enumerate(case.shared[key]))
