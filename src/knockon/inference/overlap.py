"""Whether the log has seen enough of what a policy does."""

from typing import Literal, NamedTuple

import numpy as np

from knockon.inference.dependence import Dependence

Status = Literal["ok", "weak", "unsupported", "diverged"]
_SEVERITY = ("ok", "weak", "unsupported", "diverged")
NEARER = "Ask about a policy nearer the log, or see the model's guess with `extrapolate`."


class Verdict(NamedTuple):
    status: Status = "ok"
    reason: str | None = None


def worst(*verdicts: Verdict) -> Verdict:
    return max(verdicts, key=lambda verdict: _SEVERITY.index(verdict.status), default=Verdict())


class Support(NamedTuple):
    """A policy's weights on the log."""

    weights: np.ndarray
    squares: float
    """Summed over single rows."""
    beyond: float = 0.0
    """The squared weight with no row to fall on."""

    def effective_blocks(self, dependence: Dependence) -> float:
        """(ΣW)² / ΣW² over the blocks' summed weights (Kish 1965)."""
        sums = np.bincount(dependence.block, self.weights)
        return float(sums.sum() ** 2 / (sums @ sums + self.beyond + 1e-300))

    def judge(self, even: np.ndarray, dependence: Dependence, exact: bool = False) -> Verdict:
        """`even` are the logged policy's own weights: a small log is not held to more blocks than it has.

        `exact` weights, of logged propensities or counts, prove that the log can do what the policy does.
        """
        found, most = self.effective_blocks(dependence), Support(even, 0).effective_blocks(dependence)
        rows = self.weights.sum() ** 2 / (self.squares + self.beyond + 1e-300)
        found = min(found, rows)
        evidence = (
            f"in effect {found:.1f} of its {dependence.count:,} independent blocks, and {rows:.0f} rows"
        )
        if self.beyond * 30 > 1 and self.beyond > self.squares / 2:
            return Verdict(
                "unsupported",
                f"The log has no rows or neighbourhoods like many of those that the policy makes. {NEARER}",
            )
        if found < min(6, most / 10) and not exact:
            return Verdict(
                "unsupported", f"Hardly any of the log is like what the policy does: {evidence}. {NEARER}"
            )
        if found < min(15, most / 4) or rows < min(30, most / 4):
            return Verdict(
                "weak",
                f"The answer rests on a small part of the log: {evidence}. Log more of what the policy does.",
            )
        return Verdict()


def judge_states(strangeness: np.ndarray) -> Verdict:
    """`strangeness` is the share of logged rows that lie nearer to the rest of the log than a step does."""
    share = float(np.mean(strangeness > 0.999))
    reason = f"At {share:.0%} of its steps, the policy is far from anything that the log shows. {NEARER}"
    return Verdict("unsupported" if share > 0.2 else "weak", reason) if share > 0.08 else Verdict()


def judge_actions(overlap: np.ndarray, weight: np.ndarray | None) -> Verdict:
    """`overlap` is how often the log takes each row's new action there, as a share of what is usual."""
    never, seldom = (float(np.average(overlap < limit, weights=weight)) for limit in (0.01, 0.05))
    if never > 0.2:
        return Verdict(
            "unsupported",
            f"For {never:.0%} of rows, the log never takes the policy's action on such rows. Limit "
            "the policy to the other rows or, if the actions were drawn at random, set `randomised`.",
        )
    if seldom > 0.08:
        return Verdict(
            "weak",
            f"For {seldom:.0%} of rows, the log seldom takes the policy's action on such rows. "
            "Limit the policy to the other rows.",
        )
    return Verdict()
