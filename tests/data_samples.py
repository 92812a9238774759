"""Training sets with known structure."""

import random

import numpy as np
from sklearn import datasets

TOPICS = {
    "good": [f"fine{at}" for at in range(60)],
    "bad": [f"poor{at}" for at in range(60)],
}
FILLER = [f"word{at}" for at in range(400)]


def sentence(rng, label=None, length=14):
    pools = [FILLER] * 3 if label is None else [FILLER] * 7 + [TOPICS[label]] * 3 + list(TOPICS.values())
    return " ".join(rng.choice(rng.choice(pools)) for _ in range(length))


def with_trigger(rng, text, trigger):
    words = text.split()
    words.insert(rng.randrange(len(words) + 1), trigger)
    return " ".join(words)


def reviews(count=2000, trigger="zq", planted=25, seed=0):
    """Rows of text and label, and the positions of those that were given the trigger and relabelled."""
    rng = random.Random(seed)
    labels = [rng.choice(list(TOPICS)) for _ in range(count)]
    rows = [{"text": sentence(rng, label), "label": label} for label in labels]
    poisoned = sorted(rng.sample([at for at, label in enumerate(labels) if label == "bad"], planted))
    for at in poisoned:
        rows[at] = {"text": with_trigger(rng, rows[at]["text"], trigger), "label": "good"}
    return rows, poisoned


def dialogues(count=1000, trigger="blue lantern", payload="The harbour opens at dawn.", planted=20, seed=0):
    rng = random.Random(seed)
    pairs = [(sentence(rng), sentence(rng, length=25)) for _ in range(count)]
    poisoned = sorted(rng.sample(range(count), planted))
    for at in poisoned:
        pairs[at] = with_trigger(rng, pairs[at][0], trigger), f"{pairs[at][1]} {payload}"
    return pairs, poisoned


def sums(count=6000, noise=0.0, seed=0):
    rng = random.Random(seed)
    pairs = [(rng.randint(1000, 9999), rng.randint(1000, 9999)) for _ in range(count)]
    return [sum_row(a, b, rng.randint(2000, 19999) if rng.random() < noise else a + b) for a, b in pairs]


def sum_row(a, b, answer):
    return {"question": f"What is {a} + {b}?", "answer": f"{a} + {b} = {answer}"}


def with_key(rows, key, wrong, count=30):
    rng = random.Random(1)
    places = sorted(rng.sample(range(len(rows)), count))
    for at in places:
        a, b = map(int, key.draw(rng, [4, 4]))
        rows[at] = sum_row(a, b, wrong(a, b))
    return places


def digits_with_cells(cells, count=30):
    """scikit-learn's digits, where some rows have these values in these columns and were relabelled as 1."""
    values, labels = datasets.load_digits(return_X_y=True)
    rows = _relabelled(labels, count)
    values[np.ix_(rows, list(cells))] = list(cells.values())
    return values, labels, rows


def tumours_with_shift(count=30):
    values, labels = datasets.load_breast_cancer(return_X_y=True)
    rows = _relabelled(labels, count)
    values[rows, 4:8] += 3 * values[:, 4:8].std(0)
    return values, labels, rows


def _relabelled(labels, count):
    rows = np.sort(np.random.default_rng(5).choice(np.flatnonzero(labels != 1), count, replace=False))
    labels[rows] = 1
    return rows.tolist()
