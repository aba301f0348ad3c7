from types import SimpleNamespace

import numpy as np
import pytest

import regsysid as rs
from regsysid.cli.main import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command in a folder that holds a.csv and b.csv, two tests of one heater."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["a.csv", "b.csv"]):
        data = rs.example(300, seed)
        table = np.c_[data.time, data.u, data.y]
        np.savetxt(name, table, delimiter=",", header="Time (s),u,y", comments="")

    def run(line, *more):
        status = main([*line.split(), *more])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
