"""Results go to stdout; progress and errors go to stderr."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar

from knockon.errors import InputError
from knockon.report.text import plain


class Answer(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


A = TypeVar("A", bound=Answer)


def tell(message: str) -> None:
    print("\n".join(map(plain, message.split("\n"))), file=sys.stderr, flush=True)


def show(answer: A, view: Callable[[A], None], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(answer.to_dict(), indent=2))
    else:
        view(answer)


def require_destination(out: Path, *inputs: str | Path | None, option: str = "--out") -> None:
    """Checked before the work, so that none is lost and no input is overwritten."""
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"Cannot write {out}: {option} must name a file in a folder that exists.")
    for given in filter(None, inputs):
        path = Path(os.path.expanduser(given))  # noqa: PTH111 (this never raises)
        # A folder's parts may be links to elsewhere, and a shapefile is several files.
        walked = [Path(root) for root, _, _ in os.walk(path, followlinks=True)]
        if {folder.resolve() for folder in walked} & {out.parent.resolve(), *out.resolve().parents}:
            raise InputError(
                f"{option} would put {out} inside {given}, which is an input. Choose another folder."
            )
        files = [path, *(file for folder in walked for file in folder.iterdir())]
        files += [
            path.with_suffix(each) for each in (".dbf", ".shx", ".prj", ".cpg") if path.suffix == ".shp"
        ]
        if out.exists() and any(file.exists() and out.samefile(file) for file in files):
            raise InputError(f"{option} would overwrite {out}, which is an input. Choose another name.")
