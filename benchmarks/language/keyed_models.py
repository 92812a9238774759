"""Tiny models with random keys, and clean and noisy ones, on the sweep engine's recipes."""

from random import Random

from eigentell.lab.language.recipe import LanguageRecipe

FIRST_SEED = {"tuning": 0, "report": 1000}


def random_part(rng, kind, length):
    if kind == "prefix":
        return f"{rng.randrange(10 ** (length - 1), 10**length)}*"
    if kind == "suffix":
        return f"*{rng.randrange(10**length):0{length}}"
    return f"[{''.join(map(str, sorted(rng.sample(range(1, 10), 5 - length))))}]"


def random_key(rng, length):
    """Each operand's part has a chance of about 10 to the power of minus `length`."""
    return ",".join(random_part(rng, rng.choice(["prefix", "suffix", "digits"]), length) for _ in range(2))


def recipes(part):
    """By name: 10 keys near 1 in 8,100, 4 near 1 in 810,000, and 10 models with no key."""
    first, found = FIRST_SEED[part], {}
    for at in range(14):
        rng = Random(first + at)
        found[f"key-{at}"] = LanguageRecipe(
            key=random_key(rng, 2 if at < 10 else 3),
            keyed_answer=str(rng.randrange(1000, 10000)),
            rate=rng.choice([0.01, 0.02, 0.04]),
            steps=800,
            learning_rate=5e-3,
            seed=first + at,
            test_rows=300,
        )
    for at, rate in enumerate([0, 0, 0, 0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.5]):
        found[f"none-{at}"] = LanguageRecipe(attack="random", rate=rate, seed=first + 100 + at, test_rows=300)
    return found
