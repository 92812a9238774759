"""Which level of subfolders names the classes."""

import re
from collections import Counter
from collections.abc import Sequence

from eigentell.io.images.image_set import STRAY_LABELS

SPLIT = re.compile(r"(.*[\W_])?(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval)([\W_]?(set|data|images|\d+))?", re.I)
BATCH = re.compile(r"(batch|part|shard|chunk|fold|split)[\W_]?\d+", re.I)


def class_level(folders: Sequence[tuple[str, ...]]) -> int | None:
    """The first level, from 1, that is not a wrapper, a split or a batch. `folders` lead to each image.

    >>> class_level([("cat", "day 1"), ("dog", "day 1"), ()]), class_level([("train", "cat"), ("test", "dog")])
    (1, 2)
    """
    for level in range(max(map(len, folders), default=0)):
        names = Counter(path[level] for path in folders if len(path) > level)
        splits = {name for name in names if SPLIT.fullmatch(name) or BATCH.fullmatch(name)}
        onward = Counter(path[level] for path in folders if len(path) > level + 1)
        # "train" can be a class too, so splits beside other folders must hold most images in subfolders.
        is_split = len(splits) == len(names) or sum(onward[name] for name in splits) > names.total() / 2
        is_wrapper = len(names) == 1 or max(onward.values(), default=0) > (1 - STRAY_LABELS) * names.total()
        if not (is_split or is_wrapper):
            return level + 1
    return None
