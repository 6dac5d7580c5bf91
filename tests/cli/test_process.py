"""What only a fresh process can show: its imports, its environment and its pipes."""

import json
import os
import subprocess
import sys

import pytest

PROBE = """
import atexit, json, os, sys
from knockon.cli import main
before = [name for name in os.environ if name.startswith("JAX")]
report = lambda: [list(sys.modules), before, os.environ["JAX_COMPILATION_CACHE_DIR"]]
atexit.register(lambda: print(json.dumps(report())))
main()
"""


def probe(folder, *words, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX")}
    command = [sys.executable, "-c", PROBE, *words]
    done = subprocess.run(command, cwd=folder, env=environment | variables, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.returncode, *json.loads(done.stdout.splitlines()[-1])


def test_help_imports_nothing_heavy(tmp_path):
    status, modules, _, _ = probe(tmp_path, "evaluate", "--help")
    assert status == 0
    assert not {"numpy", "duckdb", "jax"} & set(modules)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("check --action subsidy --policy a=demand>1", 0),
        ("evaluate --action subsidi --policy a=1", 2),
        ("evaluate --action subsidy --policy a=demnd>1", 2),
        ("evaluate --action subsidy --policy a=1 --level 95", 2),
    ],
)
def test_checks_and_mistakes_come_before_jax(tmp_path, rides, words, expected):
    command, *options = words.split()
    status, modules, _, _ = probe(tmp_path, command, *rides, *options)
    assert status == expected
    assert not {"jax", "pandas"} & set(modules)


def test_the_command_and_not_the_import_sets_up_the_cache(tmp_path):
    _, _, before, cache = probe(tmp_path, "--version")
    assert before == []
    assert "knockon" in cache
    assert probe(tmp_path, "--version", JAX_COMPILATION_CACHE_DIR="mine")[3] == "mine"


TERMINATED = """
import pathlib, signal
from knockon.cli import main
pathlib.Path.replace = lambda *_: signal.raise_signal(signal.SIGTERM)  # written, but not yet renamed
main()
"""


def test_termination_leaves_no_temporary_file(tmp_path):
    command = [sys.executable, "-c", TERMINATED, "simulate", "chain", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (130, "Interrupted.")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_is_quiet(tmp_path, rides, options):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "knockon.cli", "check", *rides, "--action", "subsidy", *options]
    done = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


IN_A_CALLBACK = """
import gc, signal, time
from knockon.cli import app, main

@app.command
def wait():
    gc.callbacks.append(lambda *_: gc.callbacks.clear() or signal.raise_signal(signal.SIGINT))
    gc.collect()
    for _ in range(2000):
        time.sleep(0.01)
    print("finished")

main()
"""


def test_an_interrupt_during_garbage_collection_still_stops_the_run():
    done = subprocess.run([sys.executable, "-c", IN_A_CALLBACK, "wait"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "Interrupted.\n")


COMPILING = """
from knockon.cli import process
process.cache_compiled_code()
import jax, numpy
print(jax.jit(lambda x: x + 1)(numpy.ones(1)))
"""


def test_a_damaged_cache_entry_is_replaced(tmp_path):
    def compile_once():
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", COMPILING], env=environment, capture_output=True, text=True
        )
        assert (done.stdout, done.stderr) == ("[2.]\n", "")
        (entry,) = tmp_path.glob("*-cache")
        return entry

    compile_once().write_bytes(b"half")
    assert compile_once().stat().st_size > 100
