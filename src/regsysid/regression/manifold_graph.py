"""The points of S³I and the graph that links them (Formentin et al., sections 5.2 and 5.4)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from regsysid._types import Array, Ints, Mask

GRAPHS = ("dynamic", "spatial", "linked", "nearest", "full")
"""The topologies, the paper's first. ``Graph.of`` says what each links."""
NEIGHBOURS = 4
"""How many of the nearest points a point is linked to, where the graph asks for that."""
_DECIMALS = 9
"""Regressors of unit variance that agree to so many places differ only by rounding."""


@dataclass(frozen=True)
class Cloud:
    """Every regressor: the measured ones, then each copy of them, then the user's unlabelled ones.

    Attributes:
        origins: (n, m) the points before they are perturbed.
        shifts: (n, m) the perturbations v at α = 1, which are zero but for the copies.
        parents: (n,) the index of the point that each is a copy of, or its own.
        sequences: (n,) which input each is cut from: 0 the measured, 1 to p the copies, and
            −1 the user's.
        times: (n,) where in that input. Experiments lie further apart than the system's memory.
        radius: h at α = 1, which is d/(2√m) by equation 23.
    """

    origins: Array
    shifts: Array
    parents: Ints
    sequences: Ints
    times: Ints
    radius: float

    @classmethod
    def of(
        cls, measured: Array, times: Ints, draws: Array, unlabeled: Array, unlabeled_times: Ints
    ) -> "Cloud":
        """Add the copies of equations 19 to 23.

        Args:
            measured: (N, m) regressors.
            times: (N,) their samples, in rising order.
            draws: (p, N, m) regressors of p signals that are uniform on (−1, 1).
            unlabeled: (U, m) regressors of the user's own inputs.
            unlabeled_times: (U,) their samples.
        """
        copies, count, columns = draws.shape
        radius = smallest_distance(measured) / (2 * np.sqrt(columns))
        own = (copies + 1) * count + np.arange(len(unlabeled))
        return cls(
            origins=np.vstack([*[measured] * (copies + 1), unlabeled]),
            shifts=np.vstack([0 * measured, *(radius * draws), 0 * unlabeled]),
            parents=np.concatenate([np.tile(np.arange(count), copies + 1), own]),
            sequences=np.concatenate([np.arange(copies + 1).repeat(count), np.full_like(own, -1)]),
            times=np.concatenate([np.tile(times, copies + 1), unlabeled_times]),
            radius=float(radius),
        )

    def __len__(self) -> int:
        return len(self.origins)

    def points(self, alpha: float) -> Array:
        """(n, m) the regressors, with h = radius/α."""
        return self.origins + self.shifts / alpha

    def part(self, chosen: Mask) -> "Cloud":
        """The measured and unlabelled points that are chosen, with their copies."""
        kept = chosen[self.parents]
        parents = (np.cumsum(kept) - 1)[self.parents[kept]]
        points = self.origins[kept], self.shifts[kept]
        return Cloud(*points, parents, self.sequences[kept], self.times[kept], self.radius)


def smallest_distance(regressors: Array) -> float:
    """The paper's d. Binary and step inputs repeat regressors, so distances of zero don't count."""
    distinct = regressors[np.unique(regressors.round(_DECIMALS), axis=0, return_index=True)[1]]
    if len(distinct) == 1:
        return 1.0
    return float(KDTree(distinct).query(distinct, k=2)[0][:, 1].min())


@dataclass(frozen=True)
class Graph:
    """Links among ``size`` points.

    Attributes:
        ends: (2, edges) the points at each edge's ends, the lower first.
        temporal: (edges,) whether it links two times of one input.
    """

    size: int
    ends: Ints
    temporal: Mask

    @classmethod
    def of(cls, cloud: Cloud, topology: str, reach: int) -> "Graph":
        """Link a cloud's points.

        Each topology links every copy to its parent and its brothers, and each of the user's
        unlabelled points, which has neither, to its nearest neighbours. To that,

        - "dynamic" adds the measured regressors up to ``reach`` samples apart (section 5.4),
        - "spatial" adds nothing,
        - "linked" adds those temporal links along every input (the remark of section 5.4),
        - "nearest" links each measured regressor to its nearest neighbours, whatever their time,
        - "full" links all points (Belkin, Niyogi and Sindhwani, 2006).
        """
        size, measured = len(cloud), cloud.sequences == 0
        seeking = (cloud.sequences < 0) | measured & (topology == "nearest")
        timed = measured & (topology == "dynamic") | (topology == "linked")
        temporal = _in_time(cloud, timed, reach)
        spatial = [_families(cloud), _nearest(cloud, seeking)]
        pairs = np.triu_indices(size, 1) if topology == "full" else np.hstack([*spatial, temporal])
        codes = np.unique(np.min(pairs, axis=0) * size + np.max(pairs, axis=0))
        in_time = np.isin(codes, temporal[0] * size + temporal[1], kind="sort")
        return cls(size, np.array(np.divmod(codes, size)), in_time)

    def laplacian(self, weights: Array) -> csr_array:
        """L = D − W, from the weight of each edge. The next call overwrites it."""
        matrix, order = self._pattern
        degrees = np.bincount(self.ends.ravel(), np.concatenate([weights, weights]), self.size)
        matrix.data[:] = np.concatenate([-weights, -weights, degrees])[order]
        return matrix

    @cached_property
    def _pattern(self) -> tuple[csr_array, Ints]:
        """A matrix with L's entries, and which of both triangles and the diagonal each one is."""
        diagonal = np.arange(self.size)
        rows = np.concatenate([*self.ends, diagonal])
        columns = np.concatenate([*self.ends[::-1], diagonal])
        order = np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(self.size + 1))
        return csr_array((np.zeros(len(rows)), columns[order], starts), (self.size,) * 2), order


def _families(cloud: Cloud) -> Ints:
    """Every pair among a parent and its copies."""
    members = np.flatnonzero(cloud.sequences >= 0).reshape(cloud.sequences.max() + 1, -1)
    return members[np.array(np.triu_indices(len(members), 1))].reshape(2, -1)


def _in_time(cloud: Cloud, timed: Mask, reach: int) -> Ints:
    """The timed points of one input that are at most ``reach`` samples apart."""
    first = np.flatnonzero(timed).repeat(reach)
    second = first + np.resize(np.arange(1, reach + 1), len(first))
    pairs = np.array([first, second])[:, second < len(cloud)]
    times, sequences = cloud.times[pairs], cloud.sequences[pairs]
    return pairs[:, (sequences[0] == sequences[1]) & (times[1] - times[0] <= reach)]


def _nearest(cloud: Cloud, seeking: Mask) -> Ints:
    """Link each seeking point to the closest that are no copies, and so don't move with α."""
    if not seeking.any():
        return np.empty((2, 0), dtype=np.int64)
    candidates = np.flatnonzero(cloud.sequences <= 0)
    count = min(NEIGHBOURS + 1, len(candidates))
    # Rounding settles ties, as among binary regressors, the same way in any units.
    points = cloud.origins.round(_DECIMALS)
    closest = KDTree(points[candidates]).query(points[seeking], k=count)[1]
    pairs = np.array([np.flatnonzero(seeking).repeat(count), candidates[closest.ravel()]])
    return pairs[:, pairs[0] != pairs[1]]
