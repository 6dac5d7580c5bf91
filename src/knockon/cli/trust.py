from knockon.cli import options
from knockon.cli.output import show


def trust(
    table: options.Table = None,
    /,
    *,
    policy: options.Policies = (),
    log: options.LogOptions = options.NO_OPTIONS,
    fit: options.FitOptions = options.USUAL_FIT,
    json: options.Json = False,
) -> None:
    """Test the graph, try a placebo, and weigh hidden confounders."""
    import knockon
    from knockon.report.trust import show_trust

    rules = options.named_rules(policy)
    checks = knockon.trust(log.read(table), rules, **fit.keywords(log))
    show(checks, show_trust, as_json=json)
