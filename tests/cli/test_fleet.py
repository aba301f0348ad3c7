import csv
import json
import os
import shutil
from pathlib import Path

import pytest

import regsysid as rs

FLEET = "fit a.csv bad.csv other/A.csv --input u --output y --out out "
ARX = "--model arx --na 4 --nb 4 --nk 5 --prior none "


@pytest.fixture(autouse=True)
def files(command):
    Path("bad.csv").write_text("p,q\n1,2\n3,4\n")
    Path("other").mkdir()
    shutil.copy("b.csv", "other/A.csv")


def check(run):
    with Path("out/summary.csv").open(encoding="utf-8") as stream:
        first, bad, second = csv.DictReader(stream)
    assert run.status == 2
    assert "1 of 3 files" in run.err
    assert bad["error"] in run.err
    assert bad["verdict"] == "failed"
    assert float(first["gain"]) == pytest.approx(rs.load("out/a/model.json").gain)
    assert (first["verdict"], second["samples"], second["error"]) == ("good", "held back", "")
    for folder, file in (("a", "a.csv"), ("A-2", "b.csv")):
        expected = rs.arx(rs.read(file, "u", "y"), na=4, nb=4, nk=5, prior=None)
        assert rs.load(f"out/{folder}/model.json").b == pytest.approx(expected.b)


def test_one_bad_file_does_not_stop_the_rest(command):
    run = command(FLEET + ARX + "--json")
    check(run)
    assert [bool(result["error"]) for result in json.loads(run.out)] == [False, True, False]


def test_local_workers_give_the_same(command):
    check(command(FLEET + ARX + "--jobs 2"))


def test_a_cluster_gives_the_same_though_a_worker_dies(command, tmp_path):
    distributed = pytest.importorskip("distributed")
    marker = tmp_path / "died"

    class DieOnce(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and not marker.exists():
                marker.touch()
                os._exit(1)

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        with distributed.Client(cluster, set_as_default=False) as client:
            client.register_plugin(DieOnce())
        check(command(FLEET + ARX + f"--scheduler {cluster.scheduler_address}"))
    assert marker.exists()
