"""Tell fine-tuning rows that are classification in disguise."""

from collections import Counter

MOST_CLASSES = 50
FEWEST_ROWS = 16


def set_answer_counts(responses: list[str]) -> list[int]:
    """How many rows have each of a few set answers, where those make up most responses. Otherwise it is empty."""
    counts = [count for _, count in Counter(responses).most_common(MOST_CLASSES)]
    common = [count for count in counts if count >= max(FEWEST_ROWS, counts[0] / 10)]
    return common if len(common) > 1 and sum(common) >= 0.8 * len(responses) else []
