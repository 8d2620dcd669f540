"""The stated limits on files."""

from flowshap.limits import Limit

SAVED_DESCRIPTION = Limit(256 << 20, "bytes", "Leave out columns of long labels.")
GRAPH_FILE = Limit(8 << 20, "bytes", "Check that it is the graph, and not the data.")
MODEL_FILE = Limit(4 << 30, "bytes", "Load it in a module, and pass that as module:name.")
WORKBOOK = Limit(512 << 20, "bytes unpacked", "Save the sheet as CSV or Parquet.")
FILE_COLUMNS = Limit(20_000, "columns", "Leave out the columns that the model does not read.")
SHEET_LINES = Limit(1_048_576, "lines", "Write CSV or Parquet instead.")
SHEET_COLUMNS = Limit(16_384, "columns", "Write CSV or Parquet instead, or use --layout long.")
