"""Growing a block-oriented model from linear cores, one curve, term or state at a time.

Each way to grow has many starts, which race: all take a few Gauss–Newton steps, and the best go
on. The winners that earn their parameters are grown further. Cores of different orders are grown
apart, because a high order leads at first by mimicking what a low one later explains. A long
record is screened on a part.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from regsysid._progress import track
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.block_fit import BlockFit
from regsysid.prediction_error.runs import Runs
from regsysid.search import block_moves as moves
from regsysid.search.cascades import cascades
from regsysid.search.cores import linear_cores

ROLES = ("input", "middle", "loop", "output", "general")
SCREENED, _GROWN, RANKED = 6_000, 20_000, 120_000
"""The most samples on which structures are screened, grown and ranked, with one output."""

_ROUNDS = 10
_MOST_CURVES = 4
_MOST_STATES = 12
_MOST_STARTS = 32
_GAIN = 0.98
"""A larger model must bring the score down to this share."""
_AMPLE = 10
"""Independent errors for each parameter, from which a long record's best fit stands alone."""
_RIVAL = 5.0
"""Short of that, another fit counts if its RMSE is within this factor."""
_HOPELESS = 4.0
"""A core is given up if its first curve leaves this many times the best score, and is not even
halfway there from the linear one's."""


@dataclass
class Growth:
    """A search among block-oriented models.

    Attributes:
        orders: Those of the linear cores.
        roles: Where curves may go. With "general" they may connect to anything.
        more_states: Whether a model may outgrow its core's order.
        work: What has been spent so far, in units of about a second, counted and never timed.
    """

    orders: Sequence[int] = (1, 2, 3, 4, 6)
    roles: Collection[str] = ROLES
    more_states: bool = True
    generator: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    work: float = 0.0

    def search(self, runs: Runs, guide: StateSpace | None = None, count: int = 2) -> list[BlockFit]:
        """The models that were worth finishing, the best first."""
        part = _part(runs, SCREENED)
        fits = ranked(chain(*self.families(part, guide, count)))
        if part is runs:
            return fits
        part, linear = _part(runs, _GROWN), [fit for fit in fits if not fit.roles][:1]
        # What is best on a part may be fitted to its accidents, so the best of each size goes on.
        sizes = self.refit(_each_size(fits), part)
        fits = ranked([*sizes[1:], *self._grow(sizes[:1], 1, 25)])
        kept = dict.fromkeys([*fits[:2], *rivals([*fits[:1], *sizes[1:]]), *linear])
        return self.refit(list(kept), runs)

    def families(self, runs: Runs, guide: StateSpace | None, count: int) -> list[list[BlockFit]]:
        """The linear cores, and then what grows from each of the most promising. All are ranked.

        Args:
            guide: A linear model of the runs, which helps to start the cores.
            count: The most cores to grow.
        """
        cores = ranked(linear_cores(runs, self.orders, guide))
        firsts = [ranked(self._children(core)) for core in track(cores, "Placing a curve")]
        ordered = sorted(filter(None, firsts), key=lambda fits: fits[0].score)
        # Two states, the fewest that hide a signal, have the second place whatever they gain.
        ordered = ordered[:1] + sorted(ordered[1:], key=lambda fits: fits[0].system.order != 2)
        families = [cores]
        for fits in track(ordered[:count], "Growing models"):
            best = ordered[0][0].score
            if fits[0].score <= max(_HOPELESS * best, math.sqrt(best * cores[0].score)):
                families.append(self._grow(fits, 2, 3 + len(runs.y) / 600))
                if families[-1][0].is_complete:
                    break
        return families

    def refit(self, fits: Sequence[BlockFit], runs: Runs) -> list[BlockFit]:
        """The same structures on other runs, or on a part if they are long, the best first."""
        part = _part(runs, RANKED)
        return ranked(self._settled(fit.moved(part)) for fit in track(fits, "Refitting"))

    def _grow(self, tried: list[BlockFit], width: int, budget: float) -> list[BlockFit]:
        """Some ranked fits, and those that grow from the best of them."""
        beam, end = tried[:width], self.work + budget
        for _ in track(range(_ROUNDS if tried else 0), "Adding terms and states"):
            least = tried[0].score
            found = ranked(
                child
                for fit in beam
                if self.work < end
                for child in self._children(fit)
                if child.score < _GAIN * fit.score
            )
            tried, beam = ranked(tried + found), found[:width]
            if tried[0].score > _GAIN * least:
                break
        return tried

    def _children(self, fit: BlockFit) -> Iterator[BlockFit]:
        """The best outcome of each way to grow."""
        ways: dict[str, Iterable[BlockFit]] = {}
        if len(fit.roles) < _MOST_CURVES:
            ways["input"], ways["output"] = moves.at_inputs(fit), moves.at_outputs(fit)
            ways["loop"] = moves.in_loops(fit, self.generator)
        if not fit.roles and fit.runs.u.shape[1] == fit.runs.y.shape[1] == 1:
            ways["middle"] = cascades(fit, self.generator)
        for role, starts in ways.items():
            if role in self.roles:
                yield from self._race(starts)
        if fit.roles:
            yield from self._race(moves.with_terms(fit))
        if fit.roles and "general" in self.roles:
            if "general" not in fit.roles:
                yield from self._race([moves.loosened(fit)])
            if self.more_states and fit.system.order < _MOST_STATES:
                yield from self._race(moves.with_states(fit))

    def _race(self, starts: Iterable[BlockFit]) -> list[BlockFit]:
        """The best of some starts of one size, if any is sound."""
        fits = list(starts)
        if not self.more_states:
            fits = [fit for fit in fits if fit.system.order in self.orders]
        fits = [fits[k] for k in self.generator.permutation(len(fits))[:_MOST_STARTS]]
        long = bool(fits) and len(fits[0].runs.y) > SCREENED
        for iterations in (1, 4, 10) if long else (4, 10):
            fits = sorted((self._refined(fit, iterations) for fit in fits), key=lambda f: f.score)
            fits = list(islice((fit for fit in fits if fit.is_sound), -(-len(fits) // 3)))
        return ranked([*fits[:1], *(self._refined(fit, 25) for fit in fits[:2])])[:1]

    def _settled(self, fit: BlockFit) -> BlockFit:
        """Refine again and again: large errors tighten the prior and the first steps stop short."""
        fit = self._refined(fit, 25)
        for _ in range(_ROUNDS):
            before, fit = fit, self._refined(fit, 25)
            if not fit.loss < _GAIN * before.loss:
                break
        return fit

    def _refined(self, fit: BlockFit, iterations: int) -> BlockFit:
        fit = fit.reweighted().refined(iterations)
        size, (samples, outputs) = len(fit.entries), fit.runs.y.shape
        flops = samples * size * (size * outputs + len(fit.system.matrix) ** 2)
        each = 2e-4 + 2e-7 * samples + 1e-10 * flops
        self.work += each * (2 + (fit.solution.iterations if fit.solution else 0))
        return fit


def rivals(fits: list[BlockFit]) -> list[BlockFit]:
    """The first of some ranked fits and, if the record can't vouch for it, those of other sizes.

    A long record that repeats one motion has few independent errors. A model can learn them by
    heart, and then go astray on other inputs where one that scores worse does not.
    """
    if not fits or fits[0].independent > _AMPLE * len(fits[0].entries) or fits[0].is_complete:
        return fits[:1]
    return [fit for fit in _each_size(fits) if fit.rmse <= _RIVAL * fits[0].rmse]


def _each_size(fits: list[BlockFit]) -> list[BlockFit]:
    """The best with each number of curves, both on a core of up to two states and on a larger."""
    sizes = {(len(fit.roles), fit.system.order > 2): fit for fit in fits[::-1] if fit.roles}
    return ranked(sizes.values())


def finished(fit: BlockFit, runs: Runs) -> BlockFit:
    """A fit to all the runs, from one to a long part of them. That takes about one step."""
    if len(fit.runs.y) == len(runs.y):
        return fit
    whole = fit.moved(runs).refined(25, tolerance=0.2 * len(fit.entries))
    return whole if whole.is_sound else fit


def affordable(samples: int, outputs: int) -> int:
    """Fewer samples for more outputs, each of which tells as much and costs more."""
    return samples // min(outputs, 4)


def _part(runs: Runs, samples: int) -> Runs:
    return runs.sample(affordable(samples, runs.y.shape[1]))


def ranked(fits: Iterable[BlockFit]) -> list[BlockFit]:
    """The fits that are sound, the best first."""
    return sorted((fit for fit in fits if fit.is_sound), key=lambda fit: fit.score)
