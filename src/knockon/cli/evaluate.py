from knockon.cli import options
from knockon.cli.output import show
from knockon.cli.report import require_page, write_page


def evaluate(
    table: options.Table = None,
    /,
    *,
    policy: options.Policies,
    log: options.LogOptions = options.NO_OPTIONS,
    value: options.ValueOptions = options.USUAL_VALUE,
    fit: options.FitOptions = options.USUAL_FIT,
    method: options.Method = "auto",
    weighting: options.Weighting = "auto",
    report: options.Report = None,
    json: options.Json = False,
) -> None:
    """Estimate each policy's value, and its gain over the logged one."""
    from knockon.api import unfitted
    from knockon.report.terminal import show_result

    require_page(report, None, log.files(table))
    rules = options.named_rules(policy)
    data = log.read(table)
    fitted = unfitted(data, method=method, weighting=weighting, **value.keywords(), **fit.keywords(log))
    result = fitted.evaluate(rules)
    show(result, show_result, as_json=json)
    if report is not None:
        write_page(result, data, report, fitted.trust(rules))
