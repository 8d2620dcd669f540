"""What users have saved opens in every later release, and no file can run code."""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import flowshap as fs
from flowshap.files.fitted.codec import Unpacker
from flowshap.files.fitted.kinds import (
    KINDS,
    VERSION,
    class_of,
    declared_fields,
    fields_of,
    kind_of,
)
from tests.files.fitted_samples import FOLDER, ROWS, answer_of, explainer_from, model

SAMPLES = sorted(Path(__file__).parent.glob("fitted_*/*.flowshap"))
HOW = (
    "Raise VERSION in files/fitted/kinds.py, let `make` read the old fields, and run `python -m "
    "tests.files.fitted_samples`. While the version is unreleased, the last alone will do."
)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_sample_still_opens_and_gives_its_values(path):
    """Within the errors of both, as a later release may sample otherwise."""
    result, saved = answer_of(path), json.loads(path.with_suffix(".json").read_text())
    allowed = 5 * np.hypot(result.error_std, saved["error_std"]) + 1e-6
    np.testing.assert_array_less(np.abs(result.values - saved["values"]), allowed)


def test_the_samples_hold_every_kind_with_the_fields_that_it_has_today():
    stored = {}
    for path in FOLDER.glob("*.flowshap"):
        with zipfile.ZipFile(path) as archive:
            entries = json.loads(archive.read("entries.json"))
        stored |= {entry["kind"]: set(entry["fields"]) for entry in entries if "kind" in entry}
    graph = fs.CausalGraph([("a", "b")], mechanisms="linear").fit(ROWS.sample(12, replace=True))
    today = {kind: declared_fields(class_of(kind)) for kind in KINDS}
    today |= {kind_of(item): fields_of(item) for item in (graph, fs.Owen({"g": ["a"]}))}
    assert stored == {kind: set(fields) for kind, fields in today.items()}, HOW


def rewritten(tmp_path, name, change):
    """A sample, with a valid checksum for what `change` makes of one of its JSON members."""
    path = tmp_path / "changed.flowshap"
    with zipfile.ZipFile(FOLDER / "marginal.flowshap") as old, zipfile.ZipFile(path, "w") as new:
        for member in old.namelist():
            content = old.read(member)
            new.writestr(
                member, json.dumps(change(json.loads(content))) if member == name else content
            )
    return path


def test_a_newer_version_is_refused(tmp_path):
    path = rewritten(tmp_path, "flowshap.json", lambda header: header | {"version": VERSION + 1})
    with pytest.raises(fs.FlowshapError, match=f"version {VERSION + 1}.*Upgrade flowshap"):
        fs.load(path, model=model)


def holding(value):
    return {"kind": "twin label", "fields": {"value": value, "key": ""}}


@pytest.mark.parametrize(
    "entry",
    [
        {"kind": "this.s", "fields": {}},
        {"kind": "flowshap.files.models.Loaded", "fields": {"model": 1, "file": None}},
        {"kind": "graph", "fields": {"fit": 1}},
        {"kind": "lattice", "fields": {"step": 1}},
        {"array": "|O", "shape": [0], "order": "C"},
        {"array": "<f8", "shape": [10**12], "order": "C"},
        {"array": "<f8", "shape": [-1], "order": "C"},
        *map(holding, (["type", "eval"], ["polars", "read_csv"], ["entry", 5], ["outside", 0])),
        *map(holding, (["zone", "../../zone"], ["arrow", "extension"], ["import", "this"])),
    ],
)
def test_only_what_the_format_names_is_made(tmp_path, entry):
    path = rewritten(tmp_path, "entries.json", lambda entries: [entry, *entries])
    with pytest.raises(fs.FlowshapError, match="damaged") as refusal:
        fs.load(path, model=model)
    # The entry itself was refused, before it could put the later ones out of step.
    assert "this" not in sys.modules
    with pytest.raises(type(refusal.value.__cause__)):
        Unpacker(b"", []).last_of([entry])


def test_a_cut_or_damaged_file_is_refused_or_unharmed(tmp_path):
    whole, path = (FOLDER / "gaussian.flowshap").read_bytes(), tmp_path / "gaussian.flowshap"
    path.write_bytes(whole)
    expected, rng, n_refused = explainer_from(path)(ROWS).values, np.random.default_rng(0), 0
    for place in [0, len(whole) - 1, *rng.integers(len(whole), size=60)]:
        flipped = whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        for content in (whole[:place], flipped):
            path.write_bytes(content)
            try:
                np.testing.assert_array_equal(explainer_from(path)(ROWS).values, expected)
            except fs.FlowshapError as error:
                n_refused += "damaged" in str(error)
    assert n_refused > 110
