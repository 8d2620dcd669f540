"""Data files as people save them: CSV, TSV, Parquet and xlsx.

No reader can guess such files right by itself. This one knows which columns are wanted and what
the model takes in each, and where that still leaves a doubt, it stops and names the cell.
"""

from flowshap.files.data.column_spec import ColumnSpec
from flowshap.files.data.inspection import Dialect, infer_together
from flowshap.files.data.reader import Dataset, open_source

__all__ = ["ColumnSpec", "Dataset", "Dialect", "infer_together", "open_source"]
