"""Tree ensembles of every library as flat arrays, and the kernels that run them."""

from flowshap.models.trees.compiled import CompiledTrees, compile_trees, is_bare_tree_model
from flowshap.models.trees.ensemble import Ensemble, UnsupportedTrees

__all__ = ["CompiledTrees", "Ensemble", "UnsupportedTrees", "compile_trees", "is_bare_tree_model"]
