"""What a fitted formula reads, whether patsy or formulaic built its design matrix."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from flowshap.models.libraries.base import Categories
from flowshap.models.outputs import as_labels
from flowshap.types import Name


def variables(spec: Any) -> list[str]:
    """The names that a formula looks up: columns, and perhaps the caller's own variables."""
    if not hasattr(spec, "factor_infos"):
        return sorted(map(str, spec.required_variables))
    return _read_by(spec.factor_infos)


def terms(spec: Any) -> list[tuple[str, set[str]]]:
    """Each term as it is written, and the names that it looks up."""
    if hasattr(spec, "factor_infos"):
        return [(term.name(), {*_read_by(term.factors)}) for term in spec.terms]
    return [
        (str(term), {part for name in names for part in (str(name), name.split(".")[0])})
        for term, names in spec.term_variables.items()
    ]


def _read_by(factors: Any) -> list[str]:
    trees = (ast.parse(factor.name().strip(), mode="eval") for factor in factors)
    return list(dict.fromkeys(name for tree in trees for name in _looked_up(tree)))


def _looked_up(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        children.remove(node.func)
        if node.func.id == "Q" and isinstance(quoted := node.args[0], ast.Constant):
            yield str(quoted.value)
    for child in children:
        yield from _looked_up(child)


def factors(spec: Any, names: Sequence[Name | None]) -> Categories:
    """The columns that enter as categories just as they are, such as `region` or `C(grade)`."""
    if hasattr(spec, "factor_infos"):
        levels = {factor.name(): info.categories for factor, info in spec.factor_infos.items()}
    else:
        levels = {code: state.get("categories") for code, (_, state) in spec.encoder_state.items()}
    return {
        position: as_labels(own)
        for code, own in levels.items()
        if own is not None
        for position, name in enumerate(names)
        if name is not None and _is_column(code, name)
    }


def _is_column(code: str, name: Name) -> bool:
    spellings = (str(name), f"`{name}`", f"Q('{name}')", f'Q("{name}")')
    return any(code == own or code.startswith((f"C({own})", f"C({own},")) for own in spellings)
