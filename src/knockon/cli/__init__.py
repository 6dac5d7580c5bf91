"""The command line: a thin shell over the library, with a module for each command.

Commands import the library inside their functions, so that `--help` loads neither NumPy nor JAX.
"""

import gc
import io
import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from knockon.cli import process
from knockon.cli.apply import apply
from knockon.cli.check import check
from knockon.cli.demo import demo
from knockon.cli.effects import effects
from knockon.cli.evaluate import evaluate
from knockon.cli.learn import learn
from knockon.cli.output import tell
from knockon.cli.plan import plan
from knockon.cli.report import TYPED
from knockon.cli.simulate import simulate
from knockon.cli.trust import trust
from knockon.errors import InputError

COMMANDS: list[Callable[..., None]] = [
    demo,
    check,
    evaluate,
    effects,
    trust,
    learn,
    apply,
    plan,
    simulate,
]

app = App(
    name="knockon",
    help="What would happen under another policy, when units affect each other?",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
for place, command in enumerate(COMMANDS):
    app.command(command, sort_key=place)


def main(arguments: Sequence[str] | None = None) -> None:
    process.stop_on_signals()
    process.cache_compiled_code()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot spell
    # Imports make most objects, and those never die. Searching them for cycles is a fifth of a small run.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    status = run(arguments)
    if process.interrupted.is_set():  # Python's own shutdown would crash while XLA compiles in another thread
        gc.collect()
        os._exit(status)
    gc.freeze()  # or Python searches them again as it exits
    sys.exit(status)


def run(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    TYPED.set(sys.argv[1:] if arguments is None else arguments)
    try:
        try:
            app(arguments, print_error=False, exit_on_error=False)
            sys.stdout.flush()
        finally:
            if process.interrupted.is_set():  # an import may have turned it into an error of its own
                raise KeyboardInterrupt
    except CycloptsError as error:
        tell(f"Error: {error} See --help.")
    except BrokenPipeError:
        # Python flushes stdout again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        tell(f"Error: {error}")
    except MemoryError:
        tell("Error: out of memory. Use fewer rows or covariates, or a larger machine.")
    except (KeyboardInterrupt, RuntimeError) as error:
        if isinstance(error, RuntimeError) and str(error) != "Query interrupted":  # DuckDB's Ctrl-C
            raise
        tell("Interrupted.")
        return 130
    else:
        return 0
    return 2
