import enum
import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flowshap as fs
from flowshap.files.saved import save_parts
from flowshap.plots import save_picture
from tests.files.results import assert_same, features, flow, refitted

VERSION_1 = Path(__file__).parent / "version_1"


@pytest.mark.parametrize("make", [features, flow])
def test_files_of_version_1_still_open(make):
    loaded = fs.load(VERSION_1 / f"{make.__name__}.flowshap")
    assert_same(loaded, make())
    np.testing.assert_array_equal(loaded.fit_std, np.zeros(loaded.shape), strict=True)


@pytest.mark.parametrize("make", [features, flow])
def test_files_of_version_2_still_open(make):
    loaded = fs.load(VERSION_1.with_name("version_2") / f"{make.__name__}.flowshap")
    assert_same(loaded, refitted(make()))


@pytest.mark.parametrize(
    "result",
    [
        *(features(), features()[1], features()[:, "0"], features()[..., "no"], features()[:0]),
        *(flow(), flow()[0], flow().total(), replace(flow(), baseline=None)),
        *(refitted(flow()), refitted(flow())[0].total(), replace(flow(), fit_error=flow().credit)),
    ],
)
def test_a_result_comes_back_whole(tmp_path, result):
    result.save(tmp_path / "result")
    assert_same(fs.load(tmp_path / "result"), result)


def test_computed_results_load_join_and_plot_without_the_model(tmp_path):
    a, noise = np.random.default_rng(0).standard_normal((2, 80))
    rows = pd.DataFrame({0: a, "b": a + noise, "band": pd.cut(a + noise, 3)})

    def model(frame):
        return frame[0] * frame["b"] + frame["band"].cat.codes

    graph = fs.CausalGraph([(0, "b"), ("b", "band")], mechanisms="linear").fit(rows)
    for explainer in (
        fs.FlowExplainer(model, rows[:1], graph, tol=0.2, seed=3),
        fs.Explainer(model, rows, tol=0.2, seed=3),
    ):
        result = explainer(rows[1:3])
        result.save(tmp_path / "a")
        loaded = fs.load(tmp_path / "a")
        assert_same(loaded, result)
        assert (loaded.info["seed"], loaded.info["versions"]["flowshap"]) == (3, fs.__version__)
        assert len(fs.concat([loaded, result])) == 4
        save_picture(loaded[0], tmp_path / "a.svg")
        assert "band" in (tmp_path / "a.svg").read_text("utf-8")


def test_parts_load_as_one_result(tmp_path):
    for whole in (flow(), refitted(flow())):
        save_parts(iter(whole), tmp_path / "parts")
        assert_same(fs.load(tmp_path / "parts"), whole)


def test_other_labels_become_text(tmp_path):
    colours = tuple(enum.Enum("Colour", ["red", "green", "blue"]))
    with pytest.warns(fs.FlowshapWarning, match="Colour are saved as text"):
        replace(features(), classes=colours).save(tmp_path / "a")
    assert fs.load(tmp_path / "a").classes == ("Colour.red", "Colour.green", "Colour.blue")


def test_a_failed_save_leaves_the_old_file(tmp_path):
    def parts():
        yield features()
        raise KeyboardInterrupt

    flow().save(tmp_path / "a")
    with pytest.raises(KeyboardInterrupt):
        save_parts(parts(), tmp_path / "a")
    assert [file.name for file in tmp_path.iterdir()] == ["a"]
    assert_same(fs.load(tmp_path / "a"), flow())


def entries(name="flow", folder=VERSION_1):
    with zipfile.ZipFile(folder / f"{name}.flowshap") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(path, contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def claiming(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("flowshap.json", '{"version": 3}', "version 3.*Upgrade flowshap"),
        ("flowshap.json", '{"version": 0, "parts": 1}', "a wrong header"),
        ("flowshap.json", '{"version": 1, "parts": 1000000000000}', "lacks '1/part.json'"),
        ("0/part.json", "[" * 100_000, "damaged"),
        ("0/credit.npy", claiming((10**12, 5, 1)), "wrong size of credit"),
        ("0/index.npy", npy(np.array([{}, {}])), "shape or type of index"),
        ("0/error.npy", npy(np.zeros((2, 4, 1))), "shape or type of error"),
        ("0/data.npy", npy(np.full((2, 2), 2.0)), "a cell with no label"),
        ("0/path_numbers.npy", npy(np.full((2, 3, 1), 3)), "unknown path"),
    ],
    ids=range(9),
)
def test_a_newer_or_damaged_file_is_refused(tmp_path, name, content, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.load(packed(tmp_path / "a", entries() | {name: content}))


@pytest.mark.parametrize("make", [features, flow])
def test_a_fit_error_of_zero_takes_no_room(tmp_path, make):
    name = make.__name__
    replace(make(), fit_error=0 * make().error).save(tmp_path / f"{name}.flowshap")
    written = entries(name, tmp_path)
    assert json.loads(written["flowshap.json"])["version"] == 2
    assert written.keys() == entries(name).keys()


def test_a_lost_or_misshapen_fit_error_does_not_pass_for_zero(tmp_path):
    refitted(flow()).save(tmp_path / "flow.flowshap")
    contents = entries("flow", tmp_path)
    with pytest.raises(fs.FlowshapError, match="shape or type of node_fit_error"):
        fs.load(packed(tmp_path / "a", contents | {"0/node_fit_error.npy": npy(flow().error)}))
    del contents["0/fit_error.npy"]
    with pytest.raises(fs.FlowshapError, match="lacks '0/fit_error"):
        fs.load(packed(tmp_path / "a", contents))


def test_a_small_file_cannot_unpack_into_a_large_one(tmp_path):
    large = entries() | {"0/credit.npy": npy(np.zeros((100_000, 5, 1)))}
    with pytest.raises(fs.FlowshapError, match="compressed"):
        fs.load(packed(tmp_path / "a", large, zipfile.ZIP_DEFLATED))


def test_other_files_are_refused(tmp_path):
    with pytest.raises(fs.FlowshapError, match="not a saved flowshap file"):
        fs.load(__file__)
    with pytest.raises(fs.FlowshapError, match="does not exist"):
        fs.load(tmp_path / "a")


@settings(max_examples=300)
@given(st.data())
def test_changed_bytes_are_noticed_or_harmless(tmp_path, data):
    content = bytearray((VERSION_1 / "flow.flowshap").read_bytes())
    start = data.draw(st.integers(0, len(content)))
    content[start : start + data.draw(st.sampled_from([1, 2, 10**6]))] = data.draw(
        st.binary(max_size=2)
    )
    (tmp_path / "a").write_bytes(content)
    try:
        loaded = fs.load(tmp_path / "a")
    except fs.FlowshapError:
        return
    assert_same(loaded, flow())


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-1, 2)
    | st.sampled_from(["a", "g", "model", "tuple", "flow"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("name"), inner),
    max_leaves=4,
)


@settings(max_examples=300)
@given(st.sampled_from(["flow", "features"]), st.data())
def test_a_changed_description_gives_a_usable_result_or_a_clear_error(tmp_path, name, data):
    contents = entries(name)
    place = description = json.loads(contents["0/part.json"])
    while True:
        key = data.draw(
            st.sampled_from(list(place) if isinstance(place, dict) else range(len(place)))
        )
        if not (isinstance(place[key], dict | list) and place[key] and data.draw(st.booleans())):
            break
        place = place[key]
    place[key] = data.draw(JSON)
    try:
        loaded = fs.load(
            packed(tmp_path / "a", contents | {"0/part.json": json.dumps(description)})
        )
    except fs.FlowshapError:
        return
    assert len(loaded.to_frame()) == loaded.values.size
    assert loaded.method in repr(loaded)
    if name == "flow":
        assert len(loaded.total()) == len(loaded.sources()) == loaded.paths(1).shape[0] == 2
