"""Imports point one way, and cost nothing until they are needed."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import flowshap as fs

LAYERS = [
    {"types", "errors", "jit", "seeds"},
    {"arrays", "limits", "options"},
    {"data", "vectors"},
    {"sampling"},
    {"models"},
    {"learn", "results"},
    {"engine"},
    {"graph"},
    {"approaches"},
    {"games"},
    {"flow", "values"},
    {"forecast", "text"},
    {"gaps"},
    {"files"},
    {"plots"},
    {"reporting"},
    {"api"},
    {"cli"},
    {"__main__"},
]
CONVENIENCES = {
    *(("results", "plots"), ("graph", "plots")),
    *(("results", "files"), ("graph", "files"), ("engine", "files")),
}
"""Each `plot()` and `save()` method reaches up when it is called."""
READ_RESULTS_ONLY = {"plots", "reporting"}


def imports():
    package = Path(fs.__file__).parent
    for path in package.rglob("*.py"):
        source = path.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom | ast.Import) and source != "__init__":
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    top, target, *_ = f"{prefix}{alias.name}.".split(".")
                    if top == "flowshap" and target not in (source, "__version__"):
                        yield source, target or "api", node.col_offset > 0


def test_imports_point_one_way():
    level = {name: number for number, names in enumerate(LAYERS) for name in names}
    found = set(imports())
    assert len(found) > 20
    for source, target, lazy in found:
        assert level[target] < level[source] or (lazy and (source, target) in CONVENIENCES), (
            source,
            target,
        )
        if source in READ_RESULTS_ONLY:
            assert target not in {"learn", "engine", "approaches", "games", "flow", "values"}


def modules():
    package = Path(fs.__file__).parent
    for path in package.rglob("*.py"):
        parts = path.relative_to(package.parent).with_suffix("").parts
        yield ".".join(parts).removesuffix(".__init__"), ast.parse(path.read_text("utf-8"))


def test_no_package_has_a_cycle_among_its_files():
    """Lazy imports count, and so do those that are only for type checking."""
    trees, sorter = dict(modules()), TopologicalSorter()
    for name, tree in trees.items():
        for node in ast.walk(tree):
            for alias in node.names if isinstance(node, ast.ImportFrom | ast.Import) else ():
                module = getattr(node, "module", alias.name)
                target = f"{module}.{alias.name}" if f"{module}.{alias.name}" in trees else module
                if target.split(".")[:2] == name.split(".")[:2]:
                    sorter.add(name, target)
    assert len(list(sorter.static_order())) > 100  # it raises on a cycle, and names its files


def test_no_class_name_means_two_things():
    nodes = (node for _, tree in modules() for node in ast.walk(tree))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_the_public_names_load_no_heavy_library():
    code = "import sys; from flowshap import *; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {"matplotlib", "jax", "numba", "sklearn", "xgboost", "lightgbm", "dask", "scipy.stats"}
    heavy |= {"torch", "transformers"}
    assert "flowshap.api" in loaded.stdout and not heavy & set(loaded.stdout.split())
