"""Estimating the state of a block-oriented system from its measured outputs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from regsysid._blocks import blocks
from regsysid._storable import storable
from regsysid._types import Array
from regsysid.dynamics.blocks import BlockSystem, plain

_ANCHORS = 24
_GOLDEN = (5**0.5 - 1) / 2
_TRIAL = 100
"""The samples on which the filters from different anchors compete."""


class Belief(NamedTuple):
    """An estimate of the state, the disturbances last."""

    state: Array
    covariance: Array


class Track(NamedTuple):
    """A filter's run: the state at each sample, each output's mean and variance, and the end."""

    states: Array
    expected: Array
    variances: Array
    end: Belief

    def surprise(self, y: Array) -> float:
        """−2 ln of the likelihood of the measured outputs, but for a constant."""
        with np.errstate(all="ignore"):
            terms = (y - self.expected) ** 2 / self.variances + np.log(self.variances)
            total = float(np.sum(terms[~np.isnan(y)]))
        return total if math.isfinite(total) else math.inf


@storable
@dataclass(frozen=True, eq=False)
class Tracker:
    """A system with noise on its states, and on each output a disturbance and a sensor's noise.

    Attributes:
        poles: A disturbance follows d⁺ = pole·d + noise; (outputs,).
        process: The covariance of the noise on the states and disturbances.
        sensor: The variance of the white noise on each output.
        anchors: States that the system visited, (·, order). Estimates start from them.
    """

    system: BlockSystem
    poles: Array
    process: Array
    sensor: Array
    anchors: Array

    @classmethod
    def tuned(
        cls,
        system: BlockSystem,
        poles: Array,
        runs: Sequence[tuple[Array, Array, Array]],
        visited: Array,
    ) -> "Tracker":
        """The likeliest levels of noise, on some runs: their u, y and first state.

        The anchors are drawn from the visited states, (samples, order).
        """
        traces = [system.trace(u, state) for u, _, state in runs]
        simulated = np.concatenate(traces)[:, system.outputs]
        errors = np.nan_to_num(np.concatenate([y for _, y, _ in runs]) - simulated)
        power = np.mean(errors**2, axis=0) + 1e-18
        changes = np.concatenate([np.diff(trace[:, system.states], axis=0) for trace in traces])
        motion = changes.T @ changes / len(changes) * power.mean()
        anchors = visited[(np.arange(_ANCHORS) * _GOLDEN % 1 * len(visited)).astype(int)]

        def tracker(levels: Array) -> "Tracker":
            on_states, slow, white = 10.0**levels
            process = block_diag(on_states * motion, np.diag(slow * power * (1 - poles**2)))
            return cls(system, poles, process, white * power, anchors)

        def surprise(levels: Array) -> float:
            trial = tracker(levels)
            return sum(trial.follow(u, y, trial.near(x0)).surprise(y) for u, y, x0 in runs)

        levels = np.array([-1.0, 0.0, math.log10(1 - poles.max() ** 2) - 0.5])
        least = surprise(levels)
        for size in (2.0, 1.0, 0.5, 0.25):
            for move in size * np.vstack([np.eye(3), -np.eye(3)]):
                while (value := surprise(levels + move)) < least - 0.5 and levels.min() > -12:
                    levels, least = levels + move, value
        return tracker(levels)

    @cached_property
    def disturbed(self) -> BlockSystem:
        """The system with the disturbances as its last states."""
        places, count = [self.system.states.stop] * len(self.poles), len(self.poles)
        matrix = np.insert(np.insert(self.system.matrix, places, 0, axis=0), places, 0, axis=1)
        added = slice(places[0], places[0] + count)
        matrix[added, added], matrix[added.stop :, added] = np.diag(self.poles), np.eye(count)
        return replace(self.system, matrix=matrix, order=self.system.order + count)

    def near(self, state: Array, share: float = 0.0) -> Belief:
        """Belief in a state, give or take a share of the anchors' covariance."""
        covariance, order = self._spread.copy(), len(state)
        covariance[:order, :order] *= share
        return Belief(np.append(state, np.zeros(len(self.poles))), covariance)

    @cached_property
    def _spread(self) -> Array:
        """The covariance of the anchors, and that of the disturbances."""
        slow = self.process.diagonal()[self.system.order :] / (1 - self.poles**2)
        return block_diag(np.cov(self.anchors.T), np.diag(slow))

    def follow(self, u: Array, y: Array, start: Belief) -> Track:
        """Filter a record. Where y is NaN, the system runs free and the variances grow."""
        from regsysid.dynamics.block_recursion import follow

        system, end = self.disturbed, Belief(start.state.copy(), start.covariance.copy())
        track = Track(np.empty((len(u), system.order)), np.empty(y.shape), np.empty(y.shape), end)
        noise = plain(self.process), plain(self.sensor)
        follow(system.tables(), plain(u), plain(y), *noise, *end, *track[:3])
        return track

    def quiet(self) -> "Tracker":
        """The tracker with no noise, under which only the first state is uncertain."""
        return replace(self, process=0 * self.process, sensor=0 * self.sensor)

    def ahead(self, u: Array, y: Array, start: Belief, steps: int) -> Iterator[tuple[slice, Array]]:
        """[z, x⁺, y] in chunks, each sample's from the outputs that are ``steps`` or more old."""
        from regsysid.dynamics.block_recursion import look_ahead

        system, states = self.disturbed, np.empty((0, self.disturbed.order))
        for rows in blocks(len(u), len(system.matrix), least=8 * steps):
            track, earlier = self.follow(u[rows], y[rows], start), states[len(states) + 1 - steps :]
            start, states = track.end, np.vstack([earlier, track.states])
            trace = np.empty((len(states), len(system.matrix)))
            inputs = plain(u[rows.start - len(earlier) : rows.stop])
            look_ahead(system.tables(), inputs, states, steps, trace)
            yield rows, trace[len(earlier) :]

    def likeliest(self, u: Array, y: Array) -> Belief:
        """The anchor to start a record from. One filter alone could take the wrong branch."""
        u, y = u[:_TRIAL], y[:_TRIAL]
        starts = [self.near(anchor, 0.5) for anchor in (self.anchors.mean(axis=0), *self.anchors)]
        return min(starts, key=lambda start: self.follow(u, y, start).surprise(y))
