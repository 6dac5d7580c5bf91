"""What `--report` does, for the commands that have it."""

import shlex
from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from knockon.cli.output import require_destination, tell
from knockon.errors import InputError

if TYPE_CHECKING:
    from knockon.data.log import Log
    from knockon.results.effects import Effects
    from knockon.results.estimates import Result
    from knockon.results.learned import Learned
    from knockon.results.trust import Trust

TYPED: ContextVar[Sequence[str]] = ContextVar("typed", default=())
"""The words of the command that is running."""


def require_page(report: Path | None, out: Path | None, inputs: Sequence[str | Path | None]) -> None:
    """No input is a web page, so the suffix keeps a slip from overwriting one."""
    if report is None:
        return
    if report.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"--report writes a web page, so its name must end in .html, which {report} does not."
        )
    if out is not None and out.resolve() == report.resolve():
        raise InputError(f"--out and --report both name {report}. Give each its own file.")
    require_destination(report, *inputs, option="--report")


def write_page(answer: "Result | Effects | Learned", log: "Log", report: Path, trust: "Trust") -> None:
    from knockon.report.page import write_report

    write_report(answer, log, report, trust=trust, command=shlex.join(["knockon", *TYPED.get()]))
    for warning in trust.warnings:
        tell(warning)
    tell(f"Wrote the report to {report}.")
