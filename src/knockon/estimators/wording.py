"""What a result says about itself: its estimand, and what it rests on."""

from knockon.data.assignment.wording import describe_assignment
from knockon.data.dataset import Dataset
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.estimators.findings import Findings
from knockon.inference.dependence import FEWEST_BLOCKS
from knockon.nuisance.design.sections import Sections
from knockon.options import Options


def estimand(data: Dataset, horizon: Horizon, findings: Findings) -> str:
    log, roles = data.at_hand, data.roles
    what = horizon.describe(roles.outcome) if log.sequential else f"mean {roles.outcome}"
    per = f" per {roles.unit or 'row'}" if roles.unit or not log.sequential else ""
    where = f" where {roles.score_where}" if roles.score_where else ""
    same_units = (
        roles.unit and findings.dependence.kind != "units" and len(log.unit_ids) * 2 <= log.start.sum()
    )
    _, units, episodes = data.extent
    which = f" for these {units:,} units," if same_units else ""
    if 1 < episodes < FEWEST_BLOCKS:
        which += f" in these {episodes} episodes,"
    start = " from the logged starting states," if log.sequential and not horizon.average else ""
    subject = f"{what}{per}{where}".rstrip(",")
    return (
        f"The {subject},{which}{start} had the policy been followed throughout. {findings.rests_on}".strip()
    )


def absorbed(sections: Sections) -> str:
    """What the effects of periods take with them."""
    if (
        "period" not in sections.data.assignment.groupings.roles
        or not sections.sample.design.neighbours.kinds
    ):
        return ""
    period = "at a step" if sections.sample.log.sequential else "of an episode"
    return f"A spillover that reaches all units {period} alike is not counted."


def assignment_of(data: Dataset) -> str:
    return describe_assignment(data.assignment, data.at_hand, data.extent[2])


def caveats_of(log: Log, options: Options) -> tuple[str, ...]:
    linked = bool(log.neighbours.kinds)
    caveats = {
        "The action is a number, so answers rest on the outcome being smooth in it.": not log.space.discrete,
        "Neighbours were ignored, as a baseline. Intervals hold only if nothing spills over.": (
            linked and options.neighbours == "none"
        ),
        "Neighbours count only by their means, as a baseline. Intervals hold only if that is enough.": (
            linked and options.neighbours == "mean"
        ),
    }
    return tuple(caveat for caveat, applies in caveats.items() if applies)


def sample_note(data: Dataset, subject: str) -> tuple[str, ...]:
    return (f"{subject} from a sample of the episodes, since the log is large.",) * data.is_large
