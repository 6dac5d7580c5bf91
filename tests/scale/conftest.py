import pandas as pd
import pytest

import knockon as ko
from knockon import worlds


class Saved:
    """A world's log as a Parquet file, which small parts make count as large."""

    def __init__(self, folder, name, **settings):
        self.world, self.path = worlds.make(name, **settings), folder / f"{name}.parquet"
        self.frame = pd.DataFrame(self.world.table(3))
        self.frame.to_parquet(self.path, row_group_size=2000)

    def log(self, table=None, **options):
        source = self.path if table is None else table
        return ko.Log.from_table(source, **{"graph": self.world.graph, **self.world.roles, **options})

    def evaluate(self, log, **options):
        return ko.evaluate(log, self.world.policies, **self.world.options | options)

    def holds_the_truth(self, result):
        for name, truth in self.world.truth().items():
            assert result[name].status == "ok"
            assert abs(result[name].value - truth) < 3 * result[name].std_error


@pytest.fixture(scope="session")
def one_shot(tmp_path_factory):
    return Saved(tmp_path_factory.mktemp("scale"), "lasting-units", units=50, days=180)


@pytest.fixture(scope="session")
def over_time(tmp_path_factory):
    return Saved(tmp_path_factory.mktemp("scale"), "noisy", units=30, episodes=60, steps=5)


@pytest.fixture(scope="session")
def graph_free(tmp_path_factory):
    return Saved(tmp_path_factory.mktemp("scale"), "chain")
