"""Other rows' numbers as a correction to an estimate: those of peers, or of relatives."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from mollifier.datalog._cells import peers
from mollifier.datalog._cells.clues import Clues
from mollifier.datalog._cells.holding_out import is_gain
from mollifier.datalog._cells.peers import PeerRule
from mollifier.datalog._cells.relatives import Relatives
from mollifier.datalog._cells.scales import Scale, typical_size
from mollifier.datalog._trees import Rows

TRUSTS = np.linspace(0, 1, 11)  # The weights that are tried for one estimate against another.

_MOST_EXPERTS = 3

_Moments = tuple[csr_array, float, float]


@dataclass(frozen=True, eq=False)
class Expert:
    """Other rows' values, toward which an estimate moves by the `trust` of the row's situation.

    For peers, situations differ in how many there are and how well they agree. For relatives, they
    differ in how near the known ones are. `bounds` part the situations.
    """

    rule: PeerRule | None
    relatives: Relatives | None
    bounds: Float[np.ndarray, " bounds"]
    trust: Float[np.ndarray, " situations"]

    def suggestions(
        self, clues: Clues, scale: Scale, rows: Rows, moments: _Moments | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Values, or NaN, and for each a doubt that sorts it into a situation."""
        if self.relatives:
            return self.relatives(clues, rows)
        assert self.rule
        given, centre, size = moments or _moments(clues, scale)
        sums, counts = self.rule.totals(clues, given, rows, f"moments on {scale}")
        means, squares = sums.toarray().T / np.where(counts > 0, counts, np.nan)
        deviations = np.sqrt(np.maximum(squares - means**2, 0))
        doubts = np.where(
            counts <= 1, 0, 1 + np.digitize(deviations, [1e-4, 0.3, 1]) + 4 * (counts > 5)
        )
        return scale.back(centre + size * means), doubts

    def __call__(self, clues: Clues, scale: Scale, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Values, and the trust in each."""
        values, doubts = self.suggestions(clues, scale, rows)
        return np.nan_to_num(values), self.trust[self.bounds.searchsorted(doubts)] * ~np.isnan(
            values
        )


def choose_experts(clues: Clues, scale: Scale, rows: Rows, estimates: np.ndarray) -> list[Expert]:
    """In turn, the experts that most lower the error of the held-out `rows`."""
    moments = _moments(clues, scale)
    truth, none = clues.target.values[rows], np.empty(0)
    experts = [Expert(rule, None, np.arange(8) + 0.5, none) for rule in peers.possible_rules(clues)]
    if relatives := Relatives.fit(clues, scale):
        experts.append(Expert(None, relatives, none, none))
    offers, chosen = (
        [(each, *each.suggestions(clues, scale, rows, moments)) for each in experts],
        list[Expert](),
    )
    while offers and len(chosen) < _MOST_EXPERTS:
        fitted = [_trusted(*offer, estimates, truth) for offer in offers]
        best = int(np.argmin([np.abs(values - truth).sum() for _, values in fitted]))
        expert, values = fitted[best]
        gains = np.abs(estimates - truth) - np.abs(values - truth)
        if gains.sum() <= 0.005 * np.abs(estimates - truth).sum():
            break
        chosen, estimates = [*chosen, expert], values
        del offers[best]
    return chosen


def _trusted(
    expert: Expert,
    suggested: np.ndarray,
    doubts: np.ndarray,
    estimates: np.ndarray,
    truth: np.ndarray,
) -> tuple[Expert, np.ndarray]:
    """With the trust that suits each situation, where it surely helps, and the estimates then."""
    has_one, bounds = ~np.isnan(suggested), expert.bounds
    if expert.relatives and has_one.any():
        situations = int(np.clip(has_one.sum() // 40, 1, 6))
        bounds = np.unique(np.quantile(doubts[has_one], np.arange(1, situations) / situations))
    situation, trust = bounds.searchsorted(doubts), np.zeros(len(bounds) + 1)
    gaps, errors = np.nan_to_num(suggested - estimates), estimates - truth
    for each in np.unique(situation[has_one]).tolist():
        own = has_one & (situation == each)
        after = np.abs(errors[own] + TRUSTS[:, None] * gaps[own])
        best = after.sum(axis=1).argmin()
        # Many peer rules are tried, so each situation must prove itself. Relatives were vetted.
        trust[each] = TRUSTS[best] * bool(expert.relatives or is_gain(after[0] - after[best], 2.5))
    return replace(expert, bounds=bounds, trust=trust), estimates + trust[situation] * gaps


def _moments(clues: Clues, scale: Scale) -> _Moments:
    """Each known value and its square, measured from a centre in units of a size."""
    known, scaled = clues.known, scale.forward(clues.lent[clues.known])
    centre = np.median(scaled) if len(known) else 0.0
    size = typical_size(scaled - centre) if len(known) else 1.0
    standard = (scaled - centre) / size
    moments = np.column_stack([standard, standard**2]).ravel()
    starts = 2 * np.append(0, np.cumsum(~np.isnan(clues.lent)))
    given = csr_array((moments, np.tile([0, 1], len(known)), starts), (len(clues.lent), 2))
    return given, float(centre), size
