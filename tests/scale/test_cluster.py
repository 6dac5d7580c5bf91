"""A real Dask cluster of worker processes, on loopback."""

import json
import os
import signal
import socket

import pytest

import knockon as ko
from knockon import parallel as workers
from knockon.cli import run

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def numbers(found):
    estimates = [*found["policies"].values(), *found["contrasts"]]
    return [estimate[field] for estimate in estimates for field in ("value", "low", "high")]


def tasks_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_the_command_gives_the_answer_of_one_machine(client, one_shot, tmp_path, capsys):
    edges = tmp_path / "edges.csv"
    pairs = zip(*one_shot.world.edges.values(), strict=True)
    edges.write_text("unit,neighbour\n" + "".join(f"{one},{other}\n" for one, other in pairs))
    roles = "--unit unit --episode day --action action --outcome outcome --covariates demand,supply"
    command = [
        "evaluate",
        str(one_shot.path),
        *roles.split(),
        f"--graph={edges}",
        "--part-rows=500",
        "--json",
    ]
    found = []
    for where in ([], ["--scheduler", client.scheduler.address]):
        assert run([*command, "--policy=busy=demand > 0", "--policy=often=chance(0.7)", *where]) == 0
        found.append(numbers(json.loads(capsys.readouterr().out)))
    assert found[1] == pytest.approx(found[0], rel=1e-6)
    assert min(tasks_done(client).values()) > 0


def test_a_frame_and_a_function_travel_to_the_workers(client, one_shot):
    log, policy = one_shot.log(one_shot.frame, part_rows=1500), {"busy": lambda demand: demand > 0}
    before = sum(tasks_done(client).values())
    alone, shared = (ko.evaluate(log, policy, scheduler=where).to_dict() for where in (None, client))
    assert numbers(shared) == pytest.approx(numbers(alone), rel=1e-6)
    assert sum(tasks_done(client).values()) > before


def test_a_worker_is_killed_in_the_middle_of_its_rollouts(client, over_time, tmp_path):
    here, mark = os.getpid(), tmp_path / "killed"

    def keen(interest):
        if os.getpid() != here and not mark.exists():
            mark.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return interest > 0

    log = over_time.log(part_rows=500)
    alone, shared = (ko.evaluate(log, {"keen": keen}, scheduler=where).to_dict() for where in (None, client))
    assert numbers(shared) == pytest.approx(numbers(alone), rel=1e-6)
    assert int(mark.read_text()) not in client.run(os.getpid, on_error="ignore").values()


def test_a_scheduler_that_does_not_answer(one_shot, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(ko.InputError, match="No Dask worker answers"):
            one_shot.evaluate(one_shot.log(), scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
