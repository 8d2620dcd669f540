"""Models from files and from modules."""

import codecs
import importlib
import json
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from flowshap import limits
from flowshap.errors import FlowshapError, suggestion
from flowshap.files.dependencies import own_files, watching_reads
from flowshap.files.paths import existing_file, open_text
from flowshap.models.libraries import library_for

_REFERENCE = re.compile(r"(?P<module>.+\.py|\w+(\.\w+)*):(?P<name>\w+(\.\w+)*)")
_XGBOOST_KEY = re.compile(rb'"learner"\s*:|\x07learner')  # in JSON and in UBJSON
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")


@dataclass(frozen=True)
class Loaded:
    model: Any
    file: Path | None
    """Where it came from: the model file, or the module's source."""
    name: str | None = None
    """Its name in that module."""
    format: str = "module"
    also_read: Mapping[str, Path] = field(default_factory=dict)
    """The user's other files that loading it read, such as helper modules and weights."""


def load_model(location: str, run_pickle: bool = False, trusted: Collection[str] = ()) -> Loaded:
    """`location` is a file or `module:name`. A file's content decides its format."""
    with watching_reads() as read:
        loaded = _load(location, run_pickle, trusted)
    return replace(loaded, also_read=own_files(read, loaded.file))


def _load(location: str, run_pickle: bool, trusted: Collection[str]) -> Loaded:
    reference = _REFERENCE.fullmatch(location)
    if reference and not Path(location).exists():
        return _from_module(reference["module"], reference["name"])
    file = existing_file(location, "model file")
    limits.MODEL_FILE.check(file.stat().st_size, str(file))
    kind = _kind_of(file)
    if kind == "pickle" and not run_pickle:
        raise FlowshapError(
            f"{file} is a pickle, and loading one runs whatever code is in it. If you trust "
            "where it came from, add --run-pickle-code. Otherwise ask for it in the model "
            "library's own format, or as a skops file."
        )
    readers: dict[str, Callable[[Path], Any]] = {
        "XGBoost": _xgboost,
        "LightGBM": _lightgbm,
        "CatBoost": _catboost,
        "skops": lambda path: _skops(path, trusted),
        "pickle": _pickle,
    }
    try:
        return Loaded(readers[kind](file), file, format=kind)
    except FlowshapError:
        raise
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise FlowshapError(
            f"{file} needs a package that is missing: pip install {package}"
        ) from error
    except Exception as error:  # each library has errors of its own
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise FlowshapError(
            f"{file} is damaged, or this version of {kind} cannot read it ({cause})."
        ) from error


def _kind_of(file: Path) -> str:
    with file.open("rb") as stream:
        start = stream.read(4096).removeprefix(codecs.BOM_UTF8)
    if start.startswith(b"PK"):
        return "skops"
    if start.startswith(b"CBM1"):
        return "CatBoost"
    if start.startswith((b"tree\n", b"tree\r\n")):
        return "LightGBM"
    if start.lstrip().startswith(b"{"):
        return "XGBoost" if _XGBOOST_KEY.search(start) else "CatBoost"
    if start.startswith(b"\x80") or set(file.suffixes).intersection(_PICKLE_SUFFIXES):
        return "pickle"
    raise FlowshapError(
        f"{file} is not a model that flowshap reads. Give an XGBoost (.json, .ubj), LightGBM "
        "(.txt), CatBoost (.cbm, .json) or skops file, or name an object as in module:name."
    )


def _xgboost(file: Path) -> Any:
    import xgboost

    content = bytearray(file.read_bytes().removeprefix(codecs.BOM_UTF8))
    booster = xgboost.Booster(model_file=content)
    if not (booster.attr("best_iteration") and (saved_by := booster.attr("scikit_learn"))):
        return booster
    # A scikit-learn wrapper predicts with the rounds up to its best, and a bare booster with all.
    wrappers = {"classifier": xgboost.XGBClassifier, "regressor": xgboost.XGBRegressor}
    wrapper = wrappers.get(json.loads(saved_by).get("_estimator_type"), xgboost.XGBRanker)
    model = wrapper(enable_categorical=True)
    model.load_model(content)
    return model


def _lightgbm(file: Path) -> Any:
    import lightgbm

    with open_text(file) as stream:
        text = stream.read()
    if "\nend of trees" not in text:  # LightGBM would abort the process
        raise ValueError("it is cut short")
    return lightgbm.Booster(model_str=text)


def _catboost(file: Path) -> Any:
    import catboost

    with file.open("rb") as stream:
        form = "cbm" if stream.read(4) == b"CBM1" else "json"
    model = catboost.CatBoost().load_model(str(file), form)
    if not dict(model.get_metadata()).get("params"):  # a sum of models, which belongs to no wrapper
        return model
    classifies = library_for(model).outputs(None)[0].targets
    wrapper = catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor
    return wrapper().load_model(str(file), form)


def _skops(file: Path, trusted: Collection[str]) -> Any:
    import skops.io

    unknown = [name for name in skops.io.get_untrusted_types(file=file) if name not in trusted]
    if unknown:
        flags = " ".join(f"--trust {name}" for name in unknown)
        raise FlowshapError(
            f"{file} holds types that skops does not know to be safe. If you trust them, add: "
            f"{flags}"
        )
    return skops.io.load(file, trusted=list(trusted))


def _pickle(file: Path) -> Any:
    import joblib

    sys.path.append(str(Path.cwd()))  # for classes from the user's own modules
    return joblib.load(file)


def _from_module(where: str, name: str) -> Loaded:
    module = _imported(where)
    try:
        model = reduce(getattr, name.split("."), module)
    except AttributeError:
        public = [known for known in vars(module) if not known.startswith("_")]
        raise FlowshapError(f"{where} has no {name!r}. {suggestion(name, public)}") from None
    source = getattr(module, "__file__", None)
    return Loaded(model, Path(source) if source else None, name)


def _imported(where: str) -> ModuleType:
    folder, name = Path.cwd(), where
    if where.endswith(".py"):
        file = existing_file(where, "module").resolve()
        folder, name = file.parent, file.stem
    sys.path.insert(0, str(folder))
    try:
        module = importlib.import_module(name)
    except Exception as error:  # the user's own code
        raise FlowshapError(f"Cannot import {where}: {type(error).__name__}: {error}") from error
    if getattr(module, "__file__", None) and Path(str(module.__file__)).parent == folder:
        cloudpickle.register_pickle_by_value(module)  # workers elsewhere cannot import it
    return module
