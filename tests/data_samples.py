"""Made-up text with known structure."""

import random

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
