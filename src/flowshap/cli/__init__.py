"""The command line. Until a command runs, nothing but typer is imported, so `--help` is quick."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache

import typer

from flowshap import __version__
from flowshap.cli import requests
from flowshap.cli.console import warn
from flowshap.errors import FlowshapError

_OBJECTS_PER_COLLECTION = 50_000
"""Importing and compiling make many objects and little garbage. With Python's own threshold, the
collector takes a tenth of their time."""


def _run(request: object, **_: object) -> None:
    _imported_runner()(request)


@cache
def _imported_runner() -> Callable[[object], None]:
    from flowshap.cli.commands import run

    gc.freeze()  # what is imported stays, so no collection need look at it, nor the last at exit
    return run


def _show_version(asked: bool) -> None:
    if asked:
        print(f"flowshap {__version__}")
        raise typer.Exit


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback(result_callback=_run)
def _flowshap(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Shapley values that respect how features depend on each other. Try `flowshap demo`."""


for _request in requests.COMMANDS:
    app.command(_request.__name__.lower())(_request)
_fit = typer.Typer(no_args_is_help=True, help="Fit a graph or an explainer once, and save it.")
app.add_typer(_fit, name="fit")
for _fitting in requests.FIT_COMMANDS:
    _fit.command(_fitting.__name__.removeprefix("Fit").lower())(_fitting)


def main(arguments: Sequence[str] | None = None) -> None:
    """Always ends in SystemExit: 0, 1 for an error, 2 for wrong usage, 130 for Ctrl-C."""
    if arguments is None:  # the process is ours
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: warn(str(message))
        try:
            app(arguments, prog_name="flowshap")
        except Exception as error:
            if os.environ.get("FLOWSHAP_TRACEBACK"):
                raise
            print(f"Error: {_explained(error)}", file=sys.stderr)
            sys.exit(1)


def _explained(error: Exception) -> str:
    if isinstance(error, FlowshapError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "Out of memory. Lower --chunk-rows, or pass --background-sample."
    cause = " ".join(str(error).split())[:400]
    return f"{type(error).__name__}: {cause} (set FLOWSHAP_TRACEBACK=1 to see where)"
