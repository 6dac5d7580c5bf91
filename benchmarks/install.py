"""Installs knockon as a user would, from a wheel and from a git URL, and tries it outside the checkout.

Each install has a fresh environment and no extras. It needs uv and git. Both routes take the last commit.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
VERSIONS = """
import platform
from importlib.metadata import version
print(platform.python_version(), *(version(name) for name in ("jax", "numpy", "duckdb")), sep=" | ")
"""
USERS_SCRIPT = """
from typing import assert_type

import knockon as ko

log = ko.Log.from_table("log.csv", action="a", outcome="y", covariates=["x"])
assert_type(ko.evaluate(log, {"none": "0"}).contrast("none").value, float | None)
ko.evaluate(log, {"none": "0"}, method="guess")  # type: ignore[arg-type]
ko.evalute  # type: ignore[attr-defined]
"""


def run(folder, *command):
    """What the command printed. Nothing of the checkout is on its path."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    require(done.returncode == 0, f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def require(holds, fault):
    if not holds:
        sys.exit(fault)


def build_wheel(folder):
    """By way of the sdist, so that a file missing from either shows."""
    run(folder, "git", "clone", CHECKOUT, "clone")
    run(folder, "uv", "build", "clone", "--out-dir", "dist")
    return next(folder.glob("dist/*.whl"))


def install(folder, python, source, oldest):
    run(folder, "uv", "venv", "--python", python, "env")
    # uv lowers only what it is asked for directly.
    lowest = ["--resolution", "lowest-direct", "-r", CHECKOUT / "pyproject.toml"] if oldest else []
    run(folder, "uv", "pip", "install", "--python", "env", source, *lowest)


def check_files(folder):
    (installed,) = folder.glob("env/lib/*/site-packages/knockon")
    templates = [f"report/templates/{path.name}" for path in CHECKOUT.glob("src/knockon/report/templates/*")]
    missing = [name for name in ["py.typed", *templates] if not (installed / name).is_file()]
    require(not missing, f"These were not installed: {missing}")


def check_commands(folder):
    knockon = folder / "env/bin/knockon"
    require("Intervals that hold the truth" in run(folder, knockon, "demo"), "The demo gave no verdict.")
    suggested = run(folder, knockon, "simulate", "three-actions", "--out", "city")
    run(folder, knockon, *shlex.split(suggested.replace("\\\n", ""))[1:], "--report", "page.html")
    page = (folder / "page.html").read_text(encoding="utf-8")
    require("coupons" in page and "data:image/svg" in page, "The report lacks its policies or its plots.")


def check_types(folder):
    """Strict mypy objects to an unused `type: ignore`, so it passes only if it finds both mistakes."""
    (folder / "script.py").write_text(USERS_SCRIPT)
    run(folder, "uv", "pip", "install", "--python", "env", "mypy")
    run(folder, folder / "env/bin/mypy", "--strict", "--cache-dir", folder.parent / "mypy", "script.py")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pythons", nargs="+", metavar="PYTHON", help="a version, or an interpreter's full path"
    )
    parser.add_argument("--routes", nargs="+", choices=["wheel", "git"], default=["wheel", "git"])
    parser.add_argument("--oldest", action="store_true", help="the oldest dependencies that knockon allows")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(scratch / "compiled"))
        sources = {"wheel": build_wheel(scratch), "git": f"knockon @ git+{CHECKOUT.as_uri()}"}
        print("| From | Python | JAX | NumPy | DuckDB | Demo, report and types |\n|---|---|---|---|---|---|")
        for python in options.pythons:
            for route in options.routes:
                folder = Path(tempfile.mkdtemp(dir=scratch))
                install(folder, python, sources[route], options.oldest)
                for check in (check_files, check_commands, check_types):
                    check(folder)
                versions = run(folder, folder / "env/bin/python", "-c", VERSIONS).strip()
                print(f"| {route} | {versions} | pass |", flush=True)


if __name__ == "__main__":
    main()
