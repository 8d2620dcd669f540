"""Type aliases."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
AnyArray: TypeAlias = NDArray[Any]

Name: TypeAlias = str | int
"""A column or node. The columns of a NumPy array are named by position."""

Edge: TypeAlias = tuple[Name, Name]

Frame: TypeAlias = Any
"""A pandas, polars or pyarrow table, or a NumPy array."""
