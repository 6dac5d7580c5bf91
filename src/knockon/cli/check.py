from knockon.cli import options
from knockon.cli.output import show


def check(
    table: options.Table = None,
    /,
    *,
    policy: options.Policies = (),
    log: options.LogOptions = options.NO_OPTIONS,
    json: options.Json = False,
) -> None:
    """Show how the files were read and what each policy would do."""
    from knockon.api import check
    from knockon.report.terminal import show_check

    rules = options.named_rules(policy)
    show(check(log.read(table), rules), show_check, as_json=json)
