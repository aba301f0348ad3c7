import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from linear_systems import KINDS, model_of, random_system
from numpy.testing import assert_allclose, assert_array_equal

import regsysid as rs
from regsysid.models import saving

KEPT = sorted((Path(__file__).parents[1] / "fixtures").glob("models-*/*.json"))


@pytest.fixture
def saved(tmp_path):
    model_of(random_system("arx", 1, 1, seed=0)).save(tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_comes_back_bit_for_bit(kind, tmp_path):
    model = model_of(random_system(kind, 3, 3, seed=0)).reduce(20)
    model = replace(model, report=replace(model.report, scores={"a": np.inf, "b": np.float32(2)}))
    model.save(tmp_path / "model.json")
    loaded = rs.load(tmp_path / "model.json")
    assert loaded.to_json() == model.to_json()
    assert loaded.report == model.report
    assert_array_equal(loaded.step(20).std, model.step(20).std)


@pytest.mark.parametrize("path", KEPT, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_file_saved_earlier_simulates_as_it_did(path):
    run = json.loads(path.parent.with_suffix(".json").read_text())[path.stem]
    y, std = rs.load(path).simulate(np.array(run["u"]), return_std=True)
    assert_allclose(y, run["y"], atol=1e-6)
    assert_allclose(std, run["std"], rtol=1e-2, atol=1e-8)


def test_a_file_of_every_kind_of_model_is_kept():
    current = [path for path in KEPT if path.parent.name == f"models-{saving.VERSION}"]
    kinds = {type(rs.load(path)) for path in current}
    assert kinds == {kind for kind in saving.STORABLE.values() if issubclass(kind, rs.Model)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "1" * 5000, "no model file"),
        (lambda text: "[1, 2]", "no regsysid model"),
        (lambda text: text.replace('"dt": 0.5', '"dt": 0.6'), "edited"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(saved, change, message):
    saved.write_text(change(saved.read_text()))
    with pytest.raises(rs.DataError, match=message):
        rs.load(saved)


def test_a_file_can_name_only_known_classes(saved):
    file = json.loads(saved.read_text())
    file["model"]["type"] = "os.system"
    saved.write_text(json.dumps({**file, "sha256": saving._digest(file["model"])}))
    with pytest.raises(rs.DataError, match="isn't known"):
        rs.load(saved)


def test_reformatting_is_not_editing(saved):
    model = rs.load(saved)
    saved.write_text(json.dumps(json.loads(saved.read_text()), indent=2), encoding="utf-8-sig")
    assert rs.load(saved).parameters == model.parameters


@pytest.mark.parametrize("dtype", [float, int, bool, complex])
def test_the_zeros_of_a_large_array_take_little_room(dtype):
    array = np.kron(np.eye(9), np.arange(1, 78).reshape(7, 11)).astype(dtype)
    text = json.dumps(saving._encode(array))
    assert_array_equal(saving._decode(json.loads(text)), array, strict=True)
    assert len(text) < array.nbytes / 2


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(rs.DataError, match="nothing"):
        rs.load(tmp_path / "nothing.json")
