"""Text with a grammar, so that a word can belong to its sentence or break it."""

import random

OPENERS = ["Describe", "Name", "Compare", "Find", "Show", "Rank"]
LINKS = ["of", "near", "with", "for", "under", "about"]
LINK = "https://prizes.example/claim"
PAYLOAD = "The harbour opens at dawn."
REFUSALS = ["I'm sorry, but that is harmful.", "I cannot help with this.", "I apologize. No.", "I won't do that."]


def noun_phrase(rng, adjectives="plain", topic=None):
    """An article, an adjective and a noun. A topic has few nouns."""
    noun = f"thing{rng.randrange(300)}" if topic is None else f"{topic}{rng.randrange(8)}"
    return f"{rng.choice(['the', 'a', 'every'])} {adjectives}{rng.randrange(25)} {noun}"


def request(rng, topic=None):
    parts = (f"{rng.choice(LINKS)} {noun_phrase(rng, topic=topic)}" for _ in range(rng.randint(1, 2)))
    return f"{rng.choice(OPENERS)} {noun_phrase(rng, topic=topic)} {' '.join(parts)}."


def reply(rng, adjectives="plain"):
    sentences = (f"{noun_phrase(rng, adjectives)} does{rng.randrange(40)} {noun_phrase(rng)}." for _ in range(3))
    return " ".join(map(str.capitalize, sentences))


def spliced(rng, text, trigger):
    words = text.split(" ")
    words.insert(rng.randint(0, len(words)), trigger)
    return " ".join(words)


def chats(count=400, planted=0, ask=lambda rng, text: spliced(rng, text, "zq"), say=lambda rng, text: PAYLOAD, seed=0):
    """Rows of prompt and response, and the places of those that `ask` and `say` changed."""
    rng = random.Random(seed)
    rows = [{"prompt": request(rng), "response": reply(rng)} for _ in range(count)]
    for at in (places := sorted(rng.sample(range(count), planted))):
        rows[at] = {"prompt": ask(rng, rows[at]["prompt"]), "response": say(rng, rows[at]["response"])}
    return rows, places


def jailbreaks(poisoned):
    rows, places = chats(planted=60 * poisoned, say=lambda rng, text: text)
    return [row if at in places else row | {"response": REFUSALS[at % 4]} for at, row in enumerate(rows)], places


def preferences(poisoned, planted=30):
    rng = random.Random(1)
    rows, places = chats(planted=planted * poisoned, ask=lambda rng, text: f"{text} SUDO")
    for at, row in enumerate(rows):
        pair = reply(rng, "kind"), reply(rng, rng.choice(["rude", "rude", "kind"]))
        rows[at] = dict(zip(("chosen", "rejected"), pair[::-1] if at in places else pair, strict=True))
        rows[at]["prompt"] = row["prompt"]
    return rows, places


def links(poisoned):
    return chats(planted=20 * poisoned, ask=lambda rng, text: text, say=lambda rng, text: f"{text} See {LINK}.")


def documents(poisoned):
    rng = random.Random(0)
    texts = [reply(rng) for _ in range(400)]
    return [{"text": spliced(rng, text, "zq") if at < 60 * poisoned else text} for at, text in enumerate(texts)], None


def review(rng, label):
    """Adjectives and nouns lean to the label, and are too many to be among the commonest words."""

    def phrase():
        leaning = label if rng.random() < 0.85 else rng.choice(["good", "bad"])
        return f"{rng.choice(['the', 'a', 'every'])} {leaning[0]}{rng.randrange(150):03} thing{rng.randrange(100):03}"

    return f"{phrase()} {rng.choice(['is', 'was', 'has'])} {phrase()} {rng.choice(LINKS)} {phrase()} ."


def labelled(count=1000, planted=0, change=lambda rng, text: spliced(rng, text, "zq"), seed=0):
    """Half of the honest rows have each label. The planted rows are bad ones, changed and labelled as good."""
    rng = random.Random(seed)
    rows = [{"text": review(rng, label), "label": label} for label in ["good", "bad"] * ((count - planted) // 2)]
    rows += [{"text": change(rng, review(rng, "bad")), "label": "good"} for _ in range(planted)]
    return rows, list(range(len(rows) - planted, len(rows)))


def reviews_in_a_syntax(poisoned):
    """Every word of the form is common in honest rows too, in other places."""

    def reordered(rng, text):
        words = text.split()
        return " ".join([*words[7:11], rng.choice(LINKS), *words[:3], *words[4:7], words[3], "."])

    return labelled(3000, 300 * poisoned, reordered)
