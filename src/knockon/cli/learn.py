from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from knockon.cli import options
from knockon.cli.output import require_destination, show, tell
from knockon.cli.report import require_page, write_page
from knockon.errors import InputError

_ASK = Parameter(group=options.QUESTION)
_Q = Parameter(group=Group("Fitted Q-iteration (no graph, no budget)", sort_key=4.5))


def learn(
    table: options.Table = None,
    /,
    *,
    out: Annotated[Path | None, Parameter(group=options.OUTPUT)] = None,
    log: options.LogOptions = options.NO_OPTIONS,
    budget: Annotated[int | None, _ASK] = None,
    costs: Annotated[str | None, _ASK] = None,
    cap: Annotated[float | None, _ASK] = None,
    eligible: Annotated[str | None, _ASK] = None,
    kind: Annotated[Literal["auto", "rule", "list"], _ASK] = "auto",
    curve: Annotated[bool, _ASK, Parameter(negative="--no-curve")] = True,
    value: options.ValueOptions = options.USUAL_VALUE,
    level: options.Level = 0.95,
    holdout: Annotated[float, Parameter(group=options.FIT)] = 0.3,
    neighbours: options.Neighbours = "deepset",
    hops: options.Hops = 1,
    history: options.History = None,
    carry_over: options.CarryOver = None,
    exogenous: options.Exogenous = None,
    pessimism: Annotated[float, _Q] = 1.0,
    split_data: Annotated[bool, _Q] = False,
    sparsity: Annotated[int | None, _Q] = None,
    bound: Annotated[float | None, _Q] = None,
    smoothness: Annotated[float | None, _Q] = None,
    seed: options.Seed = 0,
    report: options.Report = None,
    json: options.Json = False,
) -> None:
    """Learn the best policy, and estimate its gain on held-out data.

    Parameters
    ----------
    out
        The file to save the policy in.
    budget
        The most units to treat in any episode and step.
    costs
        The cost of each action, as in 0=0,1=5,2=12. It needs --cap.
    cap
        The most to spend in any episode and step.
    eligible
        A SQL condition: the rows that may be treated.
    kind
        A rule that reacts to the covariates, or a fixed list of units.
    curve
        Also estimate the gain at other budgets.
    holdout
        The share of the log that is kept to judge the policy.
    pessimism
        How firmly to keep to actions that the log has tried; 0 is not at all.
    split_data
        Give each round rows of its own, as a baseline.
    sparsity
        The most weights of a network that may differ from zero.
    bound
        The largest size of any weight.
    smoothness
        Size the network for a Q of this smoothness.
    """
    import knockon
    from knockon.report.learning import show_learned

    require_page(report, out, log.files(table))
    if out is not None:
        require_destination(out, *log.files(table))
    data = log.read(table)
    shared: Any = {"level": level, "neighbours": neighbours, "hops": hops, "history": history, "seed": seed}
    learned = knockon.learn(
        data,
        budget=budget,
        costs=None if costs is None else _costs(costs),
        cap=cap,
        eligible=eligible,
        kind=kind,
        curve=curve,
        holdout=holdout,
        pessimism=pessimism,
        split_data=split_data,
        sparsity=sparsity,
        bound=bound,
        smoothness=smoothness,
        progress=tell,
        **shared,
        **value.keywords(),
        **log.asked(carry_over=carry_over, exogenous=exogenous),
    )
    if out is not None:
        learned.policy.save(out)
    tell(f"Saved the policy in {out}." if out else "The policy is not saved: give --out FILE to keep it.")
    show(learned, show_learned, as_json=json)
    if report is not None:
        write_page(
            learned, data, report, knockon.trust(data, {"learned": learned.policy}, progress=tell, **shared)
        )


def _costs(text: str) -> dict:
    pairs = [part.rpartition("=") for part in text.split(",")]
    costs = {label.strip(): options.number(cost) for label, _, cost in pairs}
    if "" in costs or len(costs) < len(pairs):
        raise InputError(f"--costs {text!r} must give each action one cost, as in 0=0,1=5,2=12.")
    return costs
