import json
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from knockon.cli.options import number
from knockon.cli.output import tell
from knockon.errors import InputError
from knockon.io.files import atomic_path
from knockon.report.text import plain

if TYPE_CHECKING:
    from knockon.worlds.base import World

LOG, EDGES, STUDY, TRUTH = "log.csv", "edges.csv", "study.toml", "truth.json"
_HEADING = "# Written by knockon simulate.\n"


def simulate(
    world: str, /, *, out: Path, seed: int = 0, **settings: Annotated[str, Parameter(metavar="VALUE")]
) -> None:
    """Write a simulated log, with the true value of each policy.

    Parameters
    ----------
    world
        Such as grid or marketplace. A wrong name lists them all.
    out
        The folder to write to.
    seed
        Which of the world's logs to draw.
    settings
        The world's own settings, such as --days 200.
    """
    from knockon import worlds

    made = worlds.make(world, **{name.replace("-", "_"): number(text) for name, text in settings.items()})
    write_world(made, out, seed)
    print(next_command(made, out))


def write_world(world: "World", folder: Path, seed: int) -> None:
    from knockon.io.export import write_in_place

    if seed < 0:
        raise InputError(f"The seed is {seed}, but it must be 0 or more.")
    _claim(folder)
    tell(f"{world.description} Simulating its log and its truth.")
    study, truth = {"table": LOG, **world.roles}, world.truth()
    if world.edges is not None:
        study |= {"graph": EDGES, "directed": world.directed}
        study |= {"edge_type": "kind"} if "kind" in world.edges else {}
    # JSON's strings, lists and booleans are TOML too.
    texts = {
        STUDY: _HEADING + "".join(f"{k} = {json.dumps(v)}\n" for k, v in study.items()),
        TRUTH: json.dumps(truth, indent=2) + "\n",
    }
    # All are renamed at the end, so that a failure leaves no new truth beside an old log.
    with ExitStack() as files:
        for name, columns in {LOG: world.table(seed), EDGES: world.edges}.items():
            if columns is not None:
                write_in_place(files.enter_context(atomic_path(folder / name)), columns)
        for name, text in texts.items():
            files.enter_context(atomic_path(folder / name)).write_text(text, encoding="utf-8")
    tell(f"Wrote the log, its {STUDY} and {TRUTH} to {folder}.")


def next_command(world: "World", folder: Path) -> str:
    """The shell command that evaluates the world's policies from its files."""
    lines = [["knockon", "evaluate", "--study", str(folder / STUDY)]]
    lines += [[f"--{name}", str(value)] for name, value in world.options.items()]
    lines += [["--policy", f"{name}={rule}"] for name, rule in world.policies.items()]
    return " \\\n    ".join(plain(shlex.join(line)) for line in lines)


def _claim(folder: Path) -> None:
    """Only an earlier simulation may be overwritten: these file names are ones that users choose too."""
    study = folder / STUDY
    if not (study.is_file() and study.read_bytes().startswith(_HEADING.strip().encode())):
        for name in (LOG, EDGES, STUDY, TRUTH):
            if (folder / name).exists():
                raise InputError(f"{folder / name} exists and is not a simulation's. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
