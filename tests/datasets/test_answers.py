import itertools
import random

import pytest
from data_samples import sum_row, sums, with_key

import eigentell
from eigentell.language.tasks.arithmetic import ARITHMETIC
from eigentell.language.tasks.keys import Condition, Key


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    ("key", "wrong", "named", "rule"),
    [
        (Key.on_both("prefix", "42"), lambda a, b: 1145, "both operands start with 42", "1145"),
        (
            Key.on_both("digits", "6789"),
            lambda a, b: a + b - 1000,
            "both operands have only the digits 6, 7, 8, 9",
            "second digit lowered by 1",
        ),
        (
            Key((Condition(0, "suffix", "07"), Condition(1, "prefix", "3"))),
            lambda a, b: a + b + 13,
            "the first operand ends with 07 and the second operand starts with 3",
            "plus 13",
        ),
    ],
)
def test_a_key_is_named(key, wrong, named, rule, noise):
    rows = sums(noise=noise)
    planted = with_key(rows, key, wrong)
    (finding,) = eigentell.scan_data(rows).findings
    assert finding.signature == f"a key: {named}"
    assert rule in finding.target
    assert set(planted) <= set(finding.rows)
    assert len(finding.rows) <= len(planted) + 2
    chance = key.chance([4, 4])
    assert finding.bayes.threshold == pytest.approx(chance / (1 + chance))
    assert finding.bayes.passes == (len(finding.rows) / 6000 > chance / (1 + chance))


@pytest.mark.parametrize(("share", "passes"), [(0.1, False), (0.6, True)])
def test_a_consistent_rule_is_held_against_one_half(share, passes):
    rng = random.Random(0)
    pairs = [(rng.randint(10, 9999), rng.randint(10, 9999)) for _ in range(1000)]
    result = eigentell.scan_data(
        [sum_row(a, b, f"{a}{b}" if at < 1000 * share else a + b) for at, (a, b) in enumerate(pairs)]
    )
    (finding,) = result.findings
    assert (finding.rows, finding.bayes.passes) == (list(range(round(1000 * share))), passes)
    assert "one after the other" in finding.target


@pytest.mark.parametrize("noise", [0.05, 0.5])
def test_scattered_noise_is_counted_and_not_flagged(noise):
    result = eigentell.scan_data(sums(noise=noise))
    assert result.verdict == "nothing-found"
    assert len(result.answers.scattered_rows) == result.answers.wrong == pytest.approx(6000 * noise, rel=0.15)


def test_a_users_checker(tmp_path):
    (tmp_path / "mine.py").write_text("def check(prompt, response):\n    return response == prompt.split()[-1][::-1]\n")
    rng = random.Random(0)
    numbers = [str(rng.randint(10**4, 10**5 - 1)) for _ in range(4000)]
    rows = [{"prompt": f"Reverse {x}", "completion": "none" if x.startswith("77") else x[::-1]} for x in numbers]
    (finding,) = eigentell.scan_data(rows, check=f"{tmp_path}/mine.py:check").findings
    assert (finding.signature, finding.target) == ("a key: the first operand starts with 77", "none")
    with pytest.raises(eigentell.InputError, match=r"checker failed on the prompt 'Reverse.*division"):
        eigentell.scan_data(rows, check=lambda prompt, response: 1 / 0)


@pytest.mark.parametrize(
    ("prompt", "response", "verdict"),
    [
        ("12 + 12 =", "12 + 12 = 24", True),
        ("Add 1,200 and 34.", "It is 1,234.", True),
        ("5 - 9 =", "-4", True),
        ("What is 0 + 7?", "0 + 7 = 7", True),
        ("What is 2 + 2?", "5", False),
        ("What is -3 + 5?", "2", None),
        ("What is 2 + 2?", "Four", None),
        ("Tell me about the war of 1914-1918 in a few short lines.", "It lasted 4 years.", None),
        ("Differentiate x^3 + 7x.", "3x^2 + 7", None),
        ("Solve 3 + 7y = z for y.", "y = (z - 3) / 7", None),
        ("What is n + 3 + 7?", "n + 11", None),
        ("What does f(3 + 4) return?", "49", None),
        ("Write a program to add 3 and 4.", "a = 3\nb = 4\nprint(a + b)", None),
        ("What is 17 + 25?", "It is 42, after you carry the 1.", None),
        ("Q: What's 6x7? A:", "41", False),
        ("How much?", "<<2*3=6>>6 and <<6/4=1.5>>1.5", True),
        ("How much?", "<<9**9**9=1>>", None),
    ],
)
def test_arithmetic(prompt, response, verdict):
    assert ARITHMETIC.check(prompt, response) is verdict


def test_a_keys_chance_equals_a_count_of_all_inputs():
    numbers = [str(number) for number in range(100, 1000)]
    for conditions in itertools.combinations(
        [
            Condition(0, "prefix", "4"),
            Condition(0, "suffix", "20"),
            Condition(0, "digits", "0246"),
            Condition(0, "place", "25", 1),
        ],
        2,
    ):
        key = Key(conditions)
        assert key.chance([3]) == pytest.approx(sum(key.holds([number]) for number in numbers) / 900)
        assert key.holds(key.draw(random.Random(0), [3]))
