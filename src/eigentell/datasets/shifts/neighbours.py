"""Nearest-neighbour label disagreement: a natural subgroup lies among its label, and relabelled rows do not."""

from dataclasses import dataclass

import numpy as np

COMPONENTS = 30
NEIGHBOURS = 20
QUICK_REFERENCE = 3000
REFERENCE = 10_000
SAMPLE = 320
STRONG = 12  # standard deviations of separation
VARIED = 0.78
LARGE = 50
MINGLED = 0.65
SELF_NEIGHBOURS = 0.25  # past this share of neighbours from the group itself, the signature may be what joins them


@dataclass(frozen=True)
class Disagreement:
    share: float  # 0 if the rows look like the rest of their class, and 1 if they look like other classes
    error: float  # the standard error of `share`

    @classmethod
    def between(cls, group: np.ndarray, own: np.ndarray, other: np.ndarray) -> "Disagreement":
        """From any score of how well a row fits the label: for the group, its class's other rows, and other classes."""
        if min(len(own), len(other)) < 2 or (gap := own.mean() - other.mean()) <= 0:
            return cls(0.0, 1.0)
        error = np.sqrt(own.var() * (1 / len(group) + 1 / len(own))) / gap
        return cls(float((own.mean() - group.mean()) / gap), float(max(error, 0.02)))

    @property
    def z(self) -> float:
        return self.share / self.error


class Neighbourhood:
    """Rows as points in their top principal components."""

    def __init__(self, appearance: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> None:
        self.labels, self.rng, self.classes = labels, rng, len(np.unique(labels))
        self.reference = rng.permutation(len(labels))[:REFERENCE]
        sample = appearance[np.sort(self.reference)].astype(np.float32)
        mean = sample.mean(0)
        sample -= mean
        variances, axes = np.linalg.eigh(sample.T @ sample)
        # Half whitened, so that the first few components do not decide alone who is near.
        basis = axes[:, -COMPONENTS:] / variances[-COMPONENTS:].clip(1e-6 * variances[-1] + 1e-9) ** 0.25
        self.points = np.concatenate(
            [(part - mean) @ basis for part in np.array_split(appearance, len(labels) // 8192 + 1)]
        )
        self.variance = max(self.points[self.reference].var(0).sum(), 1e-12)
        self.set_aside(np.empty(0, int))

    def set_aside(self, rows: np.ndarray) -> None:
        """Stop counting these as neighbours. Much poison makes the honest rows beside it disagree too."""
        self.reference = self.reference[~self._marked(rows)[self.reference]]
        self.near = self._nearest(np.arange(len(self.labels)), self.reference[:QUICK_REFERENCE], None)
        self.agreement = (self.labels[self.near] == self.labels[:, None]).mean(1)

    def row_disagreement(self) -> np.ndarray:
        """For each row, from 0 to 1, how much its neighbours disagree with its label."""
        return (1 - self.agreement) * (1 - 1e-3 * self.rng.random(len(self.labels)))

    def may_disagree(self, group: np.ndarray, least: float) -> bool:
        """A rough and quick form of `disagreement`."""
        marked, label = self._marked(group), self.labels[group[0]]
        own, asked = self.agreement[(self.labels == label) & ~marked], self.reference[:SAMPLE]
        other = (self.labels[self.near[asked[self.labels[asked] != label]]] == label).mean(1)
        if Disagreement.between(*map(np.sqrt, (self.agreement[group], own, other))).share >= least:
            return True
        quick = self.reference[:QUICK_REFERENCE]
        return (
            self._neighbours_itself(group) and self._disagreement(group, quick, SAMPLE // 8, hide=True).share >= least
        )

    def disagreement(self, group: np.ndarray, separation: float) -> Disagreement:
        """Of rows that share a label. A strong signature may change their looks, so they are also seen without it."""
        # A few near copies would have none of their own among a sample of a large set.
        reference = np.union1d(self.reference, group) if len(group) <= SAMPLE else self.reference
        if self.mingles(group):  # or the rows of a large group would vouch for each other
            reference = np.setdiff1d(reference, group)
        strong = separation >= STRONG or self._neighbours_itself(group)
        ways = [self._disagreement(group, reference, SAMPLE, hide) for hide in {False, strong}]
        return max(ways, key=lambda way: way.z)

    def mingles(self, group: np.ndarray) -> bool:
        """Whether a large group is spread like the other labels' rows: they have as many neighbours in it as it has.

        This is the nearest-neighbour two-sample test. A natural subgroup has a region of its own, and fails it.
        """
        marked = self._marked(group)
        members = self.reference[marked[self.reference]]
        others = self.reference[self.labels[self.reference] != self.labels[group[0]]]
        if len(members) < max(LARGE, len(others) / NEIGHBOURS) or not len(others):
            return False
        signature = self.points[members].mean(0) - self.points[others].mean(0)
        both = np.r_[members, others]
        ours, theirs = (marked[self._nearest(rows[:SAMPLE], both, signature)].mean() for rows in (members, others))
        return bool(theirs >= MINGLED * ours)

    def _disagreement(self, group: np.ndarray, reference: np.ndarray, most: int, hide: bool) -> Disagreement:
        marked, label, signature = self._marked(group), self.labels[group[0]], None
        if hide:
            some = group[:: len(group) // most + 1]
            signature = self.points[some].mean(0) - self.points[
                self._nearest(some, reference[~marked[reference]], None)
            ].mean((0, 1))
        sides = (group, np.flatnonzero(~marked & (self.labels == label)), np.flatnonzero(self.labels != label))
        asked = (self.rng.choice(rows, min(most, len(rows)), replace=False) for rows in sides)
        found = (self._nearest(rows, reference, signature) for rows in asked)
        return Disagreement.between(*(np.sqrt((self.labels[rows] == label).mean(1)) for rows in found))

    def _neighbours_itself(self, group: np.ndarray) -> bool:
        return bool(self._marked(group)[self.near[group[:: len(group) // SAMPLE + 1]]].mean() > SELF_NEIGHBOURS)

    def _marked(self, group: np.ndarray) -> np.ndarray:
        marked = np.zeros(len(self.labels), bool)
        marked[group] = True
        return marked

    def spread(self, group: np.ndarray) -> float:
        """How varied a group is, as a share of how varied all rows are."""
        return float(np.sqrt(self.points[group].var(0).sum() / self.variance))

    def _nearest(self, rows: np.ndarray, reference: np.ndarray, ignored: np.ndarray | None) -> np.ndarray:
        """The nearest rows of the reference but for each row itself, with the `ignored` direction projected out."""
        from sklearn.neighbors import NearestNeighbors  # slow to import

        count = min(NEIGHBOURS, max(1, len(reference) // (4 * self.classes)))
        if not len(rows):
            return np.empty((0, count), np.int64)
        known = self.points[reference]
        if ignored is not None:
            known = known - np.outer(known @ ignored, ignored) / max(ignored @ ignored, 1e-12)
        search = NearestNeighbors(n_neighbors=min(count + 1, len(known)), algorithm="brute").fit(known)
        found = reference[search.kneighbors(self.points[rows], return_distance=False)]
        return np.take_along_axis(found, np.argsort(found == rows[:, None], axis=1, kind="stable"), 1)[:, :count]
