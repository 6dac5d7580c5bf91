"""The options that several commands share. Each is the library keyword of the same name."""

import math
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from knockon.cli.output import tell
from knockon.errors import InputError

if TYPE_CHECKING:
    from knockon.data.log import Log

QUESTION, ROLES, GRAPH, FIT, OUTPUT = (
    Group(name, sort_key=place) for place, name in enumerate(["Question", "Log", "Graph", "Fit", "Output"], 1)
)
_GRAPH = Parameter(group=GRAPH)
_REQUIRED = {
    "table": "the log's file",
    "action": "--action (the column of what was done)",
    "outcome": "--outcome (the column of what followed)",
    "covariates": "--covariates (the columns known before acting, or none)",
}

Table = Annotated[
    Path | None,
    Parameter(
        help="The log: a CSV, Parquet, Excel, Stata, SPSS or R file.", group=Group("Input", sort_key=0)
    ),
]
Policies = Annotated[
    tuple[str, ...],
    Parameter(
        group=QUESTION,
        metavar="NAME=RULE",
        show_default=False,
        help="Repeatable. SQL, as in 'busy=demand > 120', or chance(P), top(K, EXPR) or uniform().",
    ),
]
Discount = Annotated[float, Parameter(group=QUESTION, help="The worth of an outcome one step later.")]
Horizon = Annotated[
    str | None,
    Parameter(group=QUESTION, help="A number of steps, inf or average. By default, until the episode ends."),
]
Level = Annotated[float, Parameter(group=QUESTION, help="The confidence level of intervals.")]
Method = Annotated[
    Literal["auto", "direct", "is", "dr", "model"], Parameter(group=FIT, help="The estimator.")
]
Neighbours = Annotated[
    Literal["deepset", "mean", "none"], Parameter(group=FIT, help="How a unit's neighbours are summarised.")
]
Weighting = Annotated[
    Literal["auto", "riesz", "exact", "match", "rkhs"], Parameter(group=FIT, help="How weights are found.")
]
Hops = Annotated[int, Parameter(group=FIT, help="How many edges away a unit can be felt.")]
History = Annotated[int | None, Parameter(group=FIT, help="How many earlier steps the models see.")]
Washout = Annotated[int, Parameter(group=FIT, help="Steps to leave out after each switch.")]
CarryOver = Annotated[int | None, Parameter(group=FIT, help="No effect outlasts this many steps.")]
Exogenous = Annotated[str | None, Parameter(group=FIT, help="Covariates that no action moves, as A,B.")]
Extrapolate = Annotated[bool, Parameter(group=FIT, help="Give the model's guess for unsupported policies.")]
Seed = Annotated[int, Parameter(group=FIT, help="The same input and seed give the same answer.")]
Scheduler = Annotated[
    str | None,
    Parameter(group=FIT, metavar="ADDRESS", help="A Dask scheduler, whose workers share the work."),
]
Report = Annotated[
    Path | None, Parameter(group=OUTPUT, help="Also write an HTML page, with plots and the trust checks.")
]
Json = Annotated[bool, Parameter(group=OUTPUT, help="Print JSON in place of tables.")]


@Parameter(name="*", group=ROLES)
@dataclass(frozen=True, kw_only=True)
class LogOptions:
    study: Path | None = None
    """A TOML file of the log and graph options. Those given here override it."""
    action: str | None = None
    """Required. The column of what was done; A,B for a vector."""
    outcome: str | None = None
    """Required. The column of what followed."""
    covariates: str | None = None
    """Required. Columns known before acting, as A,B,C, or none."""
    unit: str | None = None
    """The column of zone, household or person ids."""
    episode: str | None = None
    """The column of independent repeats, such as days."""
    time: str | None = None
    """The column of steps within an episode. It makes the problem sequential."""
    terminal: str | None = None
    """A column that is true where nothing more is earned."""
    ends: Literal["terminal", "cutoff"] | None = None
    """Whether episodes of unequal length ended or were cut off."""
    propensity: str | None = None
    """The column of the logged action's probability."""
    score_where: str | None = None
    """A SQL condition: the rows whose outcome counts."""
    cluster: str | None = None
    """The column of the unit of assignment."""
    randomised: bool | None = None
    """The actions were drawn at random, by row or by --cluster, within --strata."""
    strata: str | None = None
    """Columns within which the draw was made, as A,B."""
    sample_weight: str | None = None
    """The column of survey or size weights."""
    action_type: Literal["labels", "numbers"] | None = None
    """By default, labels unless there are many distinct numbers."""
    treated: str | None = None
    """The label that is action 1, where the labels are not 0 and 1."""
    categorical: str | None = None
    """Covariates whose numbers are codes and not amounts, as A,B."""
    episode_length: str | None = None
    """Cuts the timestamps in --time into episodes this long, such as '1 day'."""
    step_length: str | None = None
    """Cuts the timestamps in --time into steps this long, such as '30 minutes'."""
    date_order: Literal["day-first", "month-first", "month-year"] | None = None
    """The order of day and month, where the dates leave it open."""
    time_zone: str | None = None
    """The zone whose hours and days count, such as America/New_York."""
    unbalanced: bool | None = None
    """Rows that the table lacks were not recorded, and are not outcomes of 0."""
    decimal: str | None = None
    """The decimal mark, . or , where the numbers leave it open."""
    part_rows: int | None = None
    """A large log is worked on in parts of about this many rows. By default, 250,000."""
    graph: Annotated[str | None, _GRAPH] = None
    """An edge list (unit, neighbour), a .gal or .gwt file, polygons, or h3."""
    graph_id: Annotated[str | None, _GRAPH] = None
    """The polygons' property that holds the unit ids."""
    directed: Annotated[bool | None, _GRAPH, Parameter(negative="--undirected")] = None
    """Directed: the second column affects the first, and not the reverse."""
    edge_type: Annotated[str | None, _GRAPH] = None
    """The edge list's column of types."""
    edge_weight: Annotated[str | None, _GRAPH] = None
    """The edge list's column of weights."""
    group: Annotated[str | None, _GRAPH] = None
    """A column; units that share its value are neighbours."""
    coords: Annotated[str | None, _GRAPH] = None
    """Columns X,Y of positions on a plane."""
    lonlat: Annotated[str | None, _GRAPH] = None
    """Columns LON,LAT of positions on the Earth."""
    nearest: Annotated[int | None, _GRAPH] = None
    """With positions: this many nearest units are neighbours."""
    radius: Annotated[str | None, _GRAPH] = None
    """With positions: units this near are neighbours, as in 500m or 2km. R1,R2 makes rings."""

    def read(self, table: Path | None) -> "Log":
        from knockon.data.log import Log

        given = self._given(table)
        if self.radius is not None:
            given["radius"] = [number(part) for part in self.radius.split(",")]
        if missing := [option for name, option in _REQUIRED.items() if name not in given]:
            raise InputError(f"Give these, here or in a --study file: {', '.join(missing)}.")
        return Log.from_table(**given)

    def files(self, table: Path | None) -> list[str | Path | None]:
        """What `read` opens."""
        given = self._given(table)
        return [self.study, given.get("table"), given.get("graph")]

    def asked(self, **typed: Any) -> dict[str, Any]:
        """These options of the question, from the study file where they were not typed."""
        from knockon.io.study import read_study

        stored = {} if self.study is None else read_study(self.study)
        return {name: stored.get(name) if value is None else value for name, value in typed.items()}

    def _given(self, table: Path | None) -> dict[str, Any]:
        from knockon.data.study import read_study

        typed: dict[str, Any] = {"table": table, **asdict(self)}
        given = {name: value for name, value in typed.items() if value is not None}
        return given if self.study is None else read_study(given.pop("study")) | given


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class FitOptions:
    level: Level = 0.95
    neighbours: Neighbours = "deepset"
    hops: Hops = 1
    history: History = None
    washout: Washout = 0
    carry_over: CarryOver = None
    exogenous: Exogenous = None
    seed: Seed = 0

    def keywords(self, log: LogOptions) -> dict[str, Any]:
        return {
            **vars(self),
            **log.asked(carry_over=self.carry_over, exogenous=self.exogenous),
            "progress": tell,
        }


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ValueOptions:
    """What the commands that estimate values share."""

    discount: Discount = 1.0
    horizon: Horizon = None
    extrapolate: Extrapolate = False
    scheduler: Scheduler = None

    def keywords(self) -> dict[str, Any]:
        return {**vars(self), "horizon": self.horizon and number(self.horizon)}


NO_OPTIONS, USUAL_FIT, USUAL_VALUE = LogOptions(), FitOptions(), ValueOptions()


def named_rules(policies: tuple[str, ...]) -> dict[str, str]:
    rules: dict[str, str] = {}
    for policy in policies:
        name, equals, rule = (part.strip() for part in policy.partition("="))
        # `demand >= 120` has no name, though it has an equals sign.
        if not (name and equals and rule) or re.search(r"^[^<]*[<>!]$", name) or rule[0] == "=":
            raise InputError(f"--policy {policy!r} must be NAME=RULE, such as 'busy=demand > 120'.")
        if name in rules:
            raise InputError(f"Two policies are named {name!r}. Give each its own name.")
        rules[name] = rule
    return rules


def number(text: str) -> Any:
    """A number where the text is a finite one. The library says what is wrong with anything else."""
    try:
        value = float(text)
    except ValueError:
        return text
    return int(value) if value.is_integer() else value if math.isfinite(value) else text
