"""Each command's options, as a dataclass that typer fills in. Commands share options by
inheriting them."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


def _option(text: str, shown_as: str | None = None, *names: str, **checks: Any) -> Any:
    return typer.Option(*names, help=text, metavar=shown_as, **checks)


def _out(kinds: str) -> Any:
    return _option(f"Write {kinds}. Repeat for several.", "FILE", "--out", "--output", "-o")


DecimalMark = StrEnum("DecimalMark", ["point", "comma"])
DashChoice = StrEnum("DashChoice", ["zero", "missing"])
DateOrderChoice = StrEnum("DateOrderChoice", ["day-first", "month-first", "year-first"])
ScaleChoice = StrEnum("ScaleChoice", ["prediction", "probability", "raw"])
MethodChoice = StrEnum("MethodChoice", ["auto", "exact", "sampled"])
Mechanisms = StrEnum("Mechanisms", ["auto", "linear", "trees"])
PlayerChoice = StrEnum("PlayerChoice", ["words", "sentences"])
Adverse = StrEnum("Adverse", ["higher", "lower"])
TableLayout = StrEnum("TableLayout", ["wide", "long"])
View = StrEnum("View", ["edges", "direct", "total", "sources", "paths"])

Names = list[str] | None
DataFile = Annotated[str, _option("CSV, TSV, Parquet or xlsx (book.xlsx#Sheet).", "FILE")]
ExplainedRange = Annotated[str | None, _option("Rows to explain, from 0: 38, or 0:100.", "ROWS")]
IdColumn = Annotated[str | None, _option("A column that labels the rows.", "COLUMN")]
Seed = Annotated[int, _option("Seed of all sampling.", "N", min=0)]
Cores = Annotated[int | None, _option("Cores to use; -1 for all.", "N")]
MethodOption = Annotated[MethodChoice, _option("How the credit is computed.")]
Trust = Annotated[Names, _option("Allow this type in a skops file.", "TYPE")]
RunPickleCode = Annotated[
    bool, _option("Load a pickled model, which runs any code in it.", None, "--run-pickle-code")
]
Quiet = Annotated[bool, _option("Show no progress.", None, "--quiet", "-q")]
_GRAPHS = "`a -> b` lines, DOT, dagitty, GML, GraphML or a CSV. Repeat it for candidates."
Graph = Annotated[list[Path], _option(_GRAPHS, "FILE")]
Budget = Annotated[int | None, _option("Most model rows per explained row.", "N", min=1)]
MechanismKind = Annotated[Mechanisms, _option("How nodes are learnt from their causes.")]
Ranks = Annotated[bool, _option("Keep ranks under linear and trees too.", None, "--ranks")]
ViewOption = Annotated[View, _option("What a flow's tables credit.")]
LayoutOption = Annotated[TableLayout, _option("Tables have a line per row, or per row and term.")]
Title = Annotated[str | None, _option("The report's title.", "TEXT")]
AlsoCheck = Annotated[bool, _option("Also check the graph against the data.", None, "--check")]
Top = Annotated[int, _option("How many of the strongest terms to print.", "N", min=0)]

_TABLES = "a table (.csv, .tsv, .parquet, .xlsx)"
_PICTURES = "a picture (.svg, .png, .pdf)"
ResultFiles = Annotated[
    list[Path] | None, _out(f"{_TABLES}, {_PICTURES}, a report (.html) or a result (.flowshap)")
]


@dataclass(frozen=True, kw_only=True)
class ReadsFile:
    data: DataFile
    missing: Annotated[Names, _option("A further text or number that means missing.", "TEXT")] = (
        None
    )
    dates: Annotated[DateOrderChoice | None, _option("The order in dates, if in doubt.")] = None
    decimal: Annotated[DecimalMark | None, _option("The decimal mark, if in doubt.")] = None
    dashes: Annotated[DashChoice | None, _option("What a bare dash among numbers means.")] = None
    quiet: Quiet = False


@dataclass(frozen=True, kw_only=True)
class ReadsData(ReadsFile):
    categorical: Annotated[Names, _option("Columns whose numbers are codes.", "A,B")] = None
    text: Annotated[Names, _option("Columns to read as text, as they are written.", "A,B")] = None
    numeric: Annotated[Names, _option("Columns to read as plain numbers.", "A,B")] = None
    seed: Seed = 0


@dataclass(frozen=True, kw_only=True)
class LoadsModel(ReadsFile):
    model: Annotated[
        str, _option("An XGBoost, LightGBM, CatBoost or skops file, or module:name.", "FILE")
    ]
    trust: Trust = None
    run_pickle_code: RunPickleCode = False


@dataclass(frozen=True, kw_only=True)
class HasBackground(ReadsData, LoadsModel):
    background_rows: Annotated[str | None, _option("Use only these background rows.", "ROWS")] = (
        None
    )
    background_sample: Annotated[int | None, _option("Use N of them at random.", "N", min=1)] = None
    weights: Annotated[str | None, _option("The background's column of weights.", "COLUMN")] = None
    features: Annotated[Names, _option("The model's columns, if it does not name them.", "A,B")] = (
        None
    )
    scale: Annotated[ScaleChoice | None, _option("Which output to explain; raw is the margin.")] = (
        None
    )
    offset: Annotated[str | None, _option("A column, or 0, added to the margin.", "COLUMN")] = None
    exposure: Annotated[str | None, _option("A column whose log is added to it.", "COLUMN")] = None
    times: Annotated[Names, _option("Explain survival past these times.", "30,365")] = None
    budget: Budget = None


@dataclass(frozen=True, kw_only=True)
class RunsRows(LoadsModel):
    rows: ExplainedRange = None
    n_jobs: Cores = None
    scheduler: Annotated[str | None, _option("Run on this Dask cluster.", "ADDRESS")] = None


@dataclass(frozen=True, kw_only=True)
class UsesModel(HasBackground, RunsRows):
    background: Annotated[
        str | None, _option("Rows to compare with. [default: --data]", "FILE")
    ] = None


@dataclass(frozen=True, kw_only=True)
class WritesRows(RunsRows):
    out: ResultFiles = None
    title: Title = None
    id: IdColumn = None
    layout: LayoutOption = TableLayout.wide
    top: Top = 15
    chunk_rows: Annotated[int | None, _option("Rows between checkpoints.", "N", min=1)] = None
    restart: Annotated[bool, _option("Discard an interrupted run.", None, "--restart")] = False


@dataclass(frozen=True, kw_only=True)
class ChoosesMethod:
    method: MethodOption = MethodChoice.auto
    tol: Annotated[float | None, _option("Relative error to stop at. [default: 0.03]", "X")] = None


@dataclass(frozen=True, kw_only=True)
class Explains(ChoosesMethod, WritesRows, UsesModel):
    pass


@dataclass(frozen=True, kw_only=True)
class HasPlayers:
    group: Annotated[Names, _option("Features that act as one. Repeatable.", "NAME=A,B")] = None
    owen: Annotated[bool, _option("Credit the groups' members.", None, "--owen")] = False
    asymmetric: Annotated[
        Path | None, _option("Count only orderings that this graph allows.", "FILE")
    ] = None


@dataclass(frozen=True, kw_only=True)
class ChoosesApproach(HasPlayers, LoadsModel):
    approach: Annotated[
        str,
        _option(
            "auto, marginal, mixture, gaussian, copula, empirical, ctree, categorical, vine, "
            "vaeac, regression or tree_path. Settings follow it, as in empirical:sigma=0.2. "
            "Several, with commas, serve coalitions of 1, 2, ... features.",
            "NAME",
        ),
    ] = "auto"
    causal: Annotated[
        str | None, _option("Causal values, for features in this order.", '"A -> B, C"')
    ] = None
    confounded: Annotated[
        Names, _option("Features whose step of --causal has a hidden cause.", "B,C")
    ] = None
    interactions: Annotated[
        bool, _option("Credit main effects and pairs of features.", None, "--interactions")
    ] = False


@dataclass(frozen=True, kw_only=True)
class FitsGraph:
    graph: Graph
    mechanisms: Annotated[
        Mechanisms | None, _option("How nodes are learnt from their causes. [default: auto]")
    ] = None
    ranks: Ranks = False
    refits: Annotated[
        int | None, _option("Refits, for the error of the fit; 0 for none. [default: 16]", "N")
    ] = None
    graphs: Annotated[
        int | None, _option("The most graphs that stand for an open one. [default: 16 to 32]", "N")
    ] = None
    equivalent: Annotated[
        bool, _option("Take the graph as a discovered pattern.", None, "--equivalent")
    ] = False


@dataclass(frozen=True, kw_only=True)
class TakesMechanisms(LoadsModel):
    given: Annotated[
        Names, _option("A mechanism of yours that a saved file needs. Repeatable.", "NODE=MODEL")
    ] = None


@dataclass(frozen=True, kw_only=True)
class ThinsTiers:
    no_thin: Annotated[bool, _option("Keep every edge of large tiers.", None, "--no-thin")] = False


@dataclass(frozen=True, kw_only=True)
class ChoosesGraph(TakesMechanisms, ThinsTiers, FitsGraph):
    graph: Annotated[list[Path], _option(f"A saved graph, {_GRAPHS}", "FILE")]
    fit: Annotated[
        str | None, _option("Rows to fit the graph on. [default: the background's file]", "FILE")
    ] = None


@dataclass(frozen=True, kw_only=True)
class HasSize:
    size: Annotated[
        str | None, _option("The picture's width in print: column, page, or inches.", "WIDTH")
    ] = None


@dataclass(frozen=True, kw_only=True)
class DrawsFlow(HasSize):
    max_edges: Annotated[
        int | None, _option("The most arrows in a flow's picture. [default: 12]", "N", min=1)
    ] = None
    focus: Annotated[str | None, _option("Draw only the credit through this node.", "NODE")] = None
    indirect: Annotated[bool, _option("Draw only edges between nodes.", None, "--indirect")] = False
    cut: Annotated[Names, _option("Draw the cut that follows these nodes.", "A,B")] = None
    view: ViewOption = View.edges


@dataclass(frozen=True, kw_only=True)
class Flow(DrawsFlow, ChoosesGraph, Explains):
    """Credit the edges of a causal graph."""

    check: AlsoCheck = False


@dataclass(frozen=True, kw_only=True)
class ChoosesLoss:
    loss: Annotated[
        str | None,
        _option("Explain each row's loss: squared, absolute, log, poisson, tweedie:1.5.", "NAME"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class HasTarget:
    target: Annotated[str | None, _option("The column of labels, for a loss.", "COLUMN")] = None


@dataclass(frozen=True, kw_only=True)
class Explain(HasTarget, ChoosesLoss, ChoosesApproach, Explains):
    """Credit the features, under a model of their dependence."""


@dataclass(frozen=True, kw_only=True)
class Gap(DrawsFlow, HasTarget, TakesMechanisms, FitsGraph, UsesModel):
    """Credit the gap between two groups' means: that of --data less that of --background."""

    background: Annotated[str | None, _option("The second group's rows.", "FILE")] = None
    by: Annotated[str | None, _option("Or a column of --data with the groups.", "COLUMN")] = None
    names: Annotated[Names, _option("The groups' names, or two values of --by.", "A,B")] = None
    graph: Annotated[
        list[Path] | None, _option("Credit this graph's edges, and not the features.", "FILE")
    ] = None  # type: ignore[assignment]
    keep_fit: Annotated[
        bool, _option("Use a saved graph's mechanisms for both groups.", None, "--keep-fit")
    ] = False
    loss: Annotated[
        str | None, _option("Compare a loss: squared, absolute, log, poisson, tweedie:1.5.", "NAME")
    ] = None
    weights: Annotated[str | None, _option("Both groups' column of weights.", "COLUMN")] = None
    id: Annotated[str | None, _option("A column that tells whose row it is.", "COLUMN")] = None
    tol: Annotated[float | None, _option("Relative error of the orderings to stop at.", "X")] = None
    budget: Annotated[int | None, _option("Most model rows per person.", "N", min=1)] = None
    through: Annotated[str | None, _option("Print, list and draw its routes.", "NODE")] = None
    check: AlsoCheck = False
    title: Title = None
    top: Top = 15
    out: ResultFiles = None


@dataclass(frozen=True, kw_only=True)
class Reasons(HasPlayers, ChoosesMethod, UsesModel):
    """List what counts most against each row, beside a reference group."""

    background: Annotated[
        str | None, _option("The reference group, such as the approved.", "FILE")
    ] = None
    k: Annotated[int, _option("The most reasons for a row.", "N", "-k", min=1)] = 4
    adverse: Annotated[
        str | None, _option("lower for a score, higher for a risk, or the adverse class.", "WHICH")
    ] = None
    label: Annotated[Names, _option("A reason's wording. Repeatable.", "NAME=TEXT")] = None
    tol: Annotated[float | None, _option("Relative error to stop at. [default: 0.01]", "X")] = None
    id: IdColumn = None
    layout: LayoutOption = TableLayout.wide
    out: Annotated[list[Path] | None, _out(_TABLES)] = None


@dataclass(frozen=True, kw_only=True)
class Forecast(ChoosesMethod, ReadsData, LoadsModel):
    """Credit the lags of series, for each step of a forecast."""

    series: Annotated[list[str], _option("The columns that are forecast.", "A,B")]
    time: Annotated[str | None, _option("A column of dates or times.", "COLUMN")] = None
    lags: Annotated[str | None, _option("7 for lags 1 to 7, or a list: 1,2,7.", "LAGS")] = None
    horizon: Annotated[int, _option("How many steps ahead.", "N", min=1)] = 1
    exog: Annotated[Names, _option("Regressors that are known ahead.", "A,B")] = None
    exog_lags: Annotated[str | None, _option("Their lags, from 0. [default: 0]", "LAGS")] = None
    group_lags: Annotated[bool, _option("One player for each column.", None, "--group-lags")] = (
        False
    )
    oldest_first: Annotated[
        bool | None,
        _option("The order of a model's unnamed lags.", None, "--oldest-first/--newest-first"),
    ] = None
    rows: Annotated[
        str | None, _option("The last known rows of the forecasts. [default: the last]", "ROWS")
    ] = None
    background_rows: Annotated[
        str | None, _option("Those of the forecasts to compare with. [default: all]", "ROWS")
    ] = None
    approach: Annotated[str, _option("As for explain.", "NAME")] = "auto"
    budget: Budget = None
    n_jobs: Cores = None
    out: ResultFiles = None
    layout: LayoutOption = TableLayout.wide
    top: Top = 15


@dataclass(frozen=True, kw_only=True)
class Text:
    """Credit the words or sentences of texts."""

    data: DataFile
    column: Annotated[str, _option("The column of texts.", "COLUMN", "--column")]
    model: Annotated[str | None, _option("A skops file, or module:name.", "FILE")] = None
    pipeline: Annotated[
        str | None, _option("Or a transformers classifier, by name or folder.", "NAME")
    ] = None
    out: Annotated[
        list[Path] | None, _out(f"{_TABLES}, a report (.html) or a result (.flowshap)")
    ] = None
    rows: ExplainedRange = None
    id: IdColumn = None
    players: Annotated[PlayerChoice, _option("What gets credit.")] = PlayerChoice.words
    mask: Annotated[str | None, _option("What stands in for an absent word.", "TEXT")] = None
    fill: Annotated[
        str | None, _option("Draw absent words from this masked language model.", "NAME")
    ] = None
    scale: Annotated[ScaleChoice | None, _option("Which output to explain.")] = None
    method: MethodOption = MethodChoice.auto
    tol: Annotated[float | None, _option("Relative error to stop at.", "X")] = None
    budget: Annotated[int | None, _option("Most model calls per text.", "N", min=1)] = None
    seed: Seed = 0
    n_jobs: Cores = None
    trust: Trust = None
    run_pickle_code: RunPickleCode = False
    quiet: Quiet = False


@dataclass(frozen=True, kw_only=True)
class Compare(HasPlayers, UsesModel):
    """Rank models of dependence by their MSEv."""

    approach: Annotated[
        Names, _option("As in copula,empirical:sigma=0.2. [default: the quick ones]", "A,B")
    ] = None
    out: Annotated[list[Path] | None, _out(f"{_TABLES} or {_PICTURES}")] = None


@dataclass(frozen=True, kw_only=True)
class Saves:
    out: Annotated[list[Path], _out("a .flowshap file")]


@dataclass(frozen=True, kw_only=True)
class FitGraph(Saves, ThinsTiers, FitsGraph, ReadsData):
    """Fit a causal graph on --data, and save it for `flow --graph`."""

    weights: Annotated[str | None, _option("A column of weights.", "COLUMN")] = None


@dataclass(frozen=True, kw_only=True)
class FitFlow(Saves, ChoosesGraph, ChoosesMethod, HasBackground):
    """Save an explainer of edges for `apply`. It holds --data as its background."""


@dataclass(frozen=True, kw_only=True)
class FitExplain(Saves, ChoosesLoss, ChoosesApproach, ChoosesMethod, HasBackground):
    """Save an explainer of features for `apply`. It holds --data as its background."""


@dataclass(frozen=True, kw_only=True)
class Apply(DrawsFlow, HasTarget, TakesMechanisms, WritesRows):
    """Explain rows with a saved explainer, and fit nothing."""

    explainer: Annotated[Path, typer.Argument(help="A .flowshap file from `fit` or from Python.")]
    tol: Annotated[float | None, _option("Relative error to stop at. [default: as saved]", "X")] = (
        None
    )
    budget: Budget = None


@dataclass(frozen=True, kw_only=True)
class Check(HasSize, ReadsData):
    """Check a causal graph against data."""

    graph: Graph
    mechanisms: MechanismKind = Mechanisms.auto
    ranks: Ranks = False
    alpha: Annotated[float, _option("The allowed chance of any false alarm.", "X")] = 0.05
    out: Annotated[
        list[Path] | None, _out(f"the missing edges as {_TABLES}, or the graph as {_PICTURES}")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Report(DrawsFlow):
    """Turn a saved result into a report, a picture or a table."""

    result: Annotated[Path, typer.Argument(help="A .flowshap file.")]
    out: ResultFiles = None
    rows: Annotated[str | None, _option("Only these rows, from 0: 38, or 0:100.", "ROWS")] = None
    layout: LayoutOption = TableLayout.wide
    title: Title = None
    max_rows: Annotated[
        int | None, _option("Rows whose data the report holds; 0 for none.", "N", min=0)
    ] = None
    reasons: Annotated[
        Adverse | None, _option("List adverse reasons: which outputs are worse for a row.")
    ] = None
    output_names: Annotated[Names, _option("What the report calls the outputs.", "A,B")] = None
    top: Top = 15
    quiet: Quiet = False


@dataclass(frozen=True, kw_only=True)
class Demo:
    """Run an example, and write ./flowshap-demo/."""


COMMANDS = (Flow, Explain, Compare, Check, Report, Demo, Gap, Reasons, Forecast, Text, Apply)
FIT_COMMANDS = (FitGraph, FitFlow, FitExplain)
