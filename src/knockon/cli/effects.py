from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from knockon.cli import options
from knockon.cli.output import require_destination, show
from knockon.cli.report import require_page, write_page
from knockon.errors import InputError


def effects(
    table: options.Table = None,
    /,
    *,
    log: options.LogOptions = options.NO_OPTIONS,
    value: options.ValueOptions = options.USUAL_VALUE,
    fit: options.FitOptions = options.USUAL_FIT,
    shares: Annotated[
        str | None, Parameter(group=options.FIT, help="The treated shares to compare, such as 0.4,0.8.")
    ] = None,
    untreated: Annotated[
        str | None, Parameter(group=options.ROLES, help="The control, among three labels or more.")
    ] = None,
    out: Annotated[
        Path | None,
        Parameter(group=options.OUTPUT, help="A file for each unit's effect on itself and others."),
    ] = None,
    report: options.Report = None,
    json: options.Json = False,
) -> None:
    """Estimate the direct, spillover and total effects of treatment."""
    from knockon.api import unfitted
    from knockon.io.export import write_table
    from knockon.report.learning import show_effects

    require_page(report, out, log.files(table))
    if out is not None:
        require_destination(out, *log.files(table))
    data = log.read(table)
    if out is not None and (not data.roles.unit or (data.roles.time and value.horizon != "1")):
        raise InputError("--out lists each unit's effects, which need --unit and, with --time, --horizon 1.")
    fitted = unfitted(data, **value.keywords(), **fit.keywords(log))
    compared = None if shares is None else [options.number(each) for each in shares.split(",")]
    found = fitted.effects(**log.asked(shares=compared, untreated=untreated))
    if out is not None:
        if not found.by_unit and (found.since_launch or found.direct.value is None):
            raise InputError("This design does not tell one unit's effect from another's. Leave out --out.")
        each = found.by_unit.values()
        columns = {"effect_on_itself": [e.own for e in each], "effect_on_others": [e.others for e in each]}
        write_table(out, {str(data.roles.unit): list(found.by_unit), **columns})
    show(found, show_effects, as_json=json)
    if report is not None:
        write_page(found, data, report, fitted.trust())
