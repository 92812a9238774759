"""The labels of a training set, as class indices."""

from dataclasses import dataclass, field

import numpy as np

from eigentell.core.results.data import fold_label


@dataclass(frozen=True)
class Classes:
    """Labels as indices, with the label that each index stands for."""

    indices: np.ndarray
    names: list[str]
    stable_names: dict[str, str] = field(default_factory=dict)  # for ids, where a name depends on the other rows

    @classmethod
    def of(cls, labels: list[str]) -> "Classes":
        spelled: dict[str, str] = {}
        same = {label: spelled.setdefault(fold_label(label), label) for label in dict.fromkeys(labels)}
        index = {name: at for at, name in enumerate(spelled.values())}
        return cls(np.array([index[same[label]] for label in labels]), list(index))

    def target(self, index: int) -> int | str:
        name = self.names[index]
        return int(name) if name.isascii() and name.isdigit() and len(name) < 19 and name == str(int(name)) else name
