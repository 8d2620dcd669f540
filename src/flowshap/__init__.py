"""Shapley values that respect how features depend on each other.

Names load on first use, so that importing the package (and `flowshap --help`) costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flowshap import plots as plots
    from flowshap.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name in ("plots", "limits"):  # modules that must load without the whole API
            return import_module(f"flowshap.{name}")
        api = import_module("flowshap.api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
        raise AttributeError(f"module 'flowshap' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*import_module("flowshap.api").__all__, "plots"]


__version__ = "0.2.0"
