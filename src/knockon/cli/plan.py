from typing import Annotated

from cyclopts import Parameter

from knockon.cli import options
from knockon.cli.output import show

Precision = Annotated[
    float, Parameter(group=options.QUESTION, help="The wanted half-width of each gain's interval.")
]


def plan(
    table: options.Table = None,
    /,
    *,
    policy: options.Policies,
    precision: Precision,
    log: options.LogOptions = options.NO_OPTIONS,
    value: options.ValueOptions = options.USUAL_VALUE,
    fit: options.FitOptions = options.USUAL_FIT,
    method: options.Method = "auto",
    weighting: options.Weighting = "auto",
    json: options.Json = False,
) -> None:
    """Estimate how much more data would give the wanted precision."""
    import knockon
    from knockon.report.plan import show_plan

    rules = options.named_rules(policy)
    data = log.read(table)
    result = knockon.plan(
        data,
        rules,
        precision=precision,
        method=method,
        weighting=weighting,
        **value.keywords(),
        **fit.keywords(log),
    )
    show(result, show_plan, as_json=json)
