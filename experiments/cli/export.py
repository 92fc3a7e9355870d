"""`planfirst export`."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from planfirst.errors import InputError
from planfirst.experiments.analysis.export import as_bytes
from planfirst.experiments.cli.parser import EXPORT_FORMATS, TABLE_FORMATS
from planfirst.experiments.cli.terminal import say
from planfirst.experiments.report.markup import latex_table, markdown_table
from planfirst.experiments.report.paper import paper_table
from planfirst.experiments.run import Run
from planfirst.experiments.runner.labels import holds_marks
from planfirst.experiments.shipping import measured_definition, pages_as_lines
from planfirst.experiments.storage.database import FILE_NAME
from planfirst.runtime.definition_file import SUFFIX, write_definition
from planfirst.util.activity import working

_BY_SUFFIX = {**{format: format for format in EXPORT_FORMATS}, "md": "markdown", "tex": "latex"}


def export_command(
    folder: Path,
    more: list[Path],
    format: str | None,
    table: str | None,
    events: bool,
    sample: int | None,
    borderline: bool,
    disagreements: bool,
    agent: str | None,
    model: str | None,
    output: Path | None,
    **prices: Any,
) -> None:
    if output and output.name.startswith(FILE_NAME):
        raise InputError(f"{output} would overwrite a run. Give -o another name.")
    if more and not table:
        raise InputError("Only a table holds several runs. Add --table summary, or give one folder.")
    if disagreements and (table or events or borderline):
        raise InputError("--disagreements writes a sheet to mark. Drop --table, --events and --borderline.")
    if agent and not disagreements and (format or table or events or borderline or sample is not None or prices):
        raise InputError("--agent writes a definition, and takes only --model and -o. Drop the other flags.")
    if agent and not disagreements:
        _export_agent(folder, agent, model, output)
        return
    if model or (output and output.suffix == SUFFIX):
        raise InputError("That is for an agent's definition. Add --agent NAME.")
    run = Run(folder, **prices)
    if output and (sample is not None or borderline or disagreements) and output.is_file() and holds_marks(output):
        raise InputError(f"{output} holds marks, which would be lost. Give -o another name, or delete it first.")
    suffix = output.suffix[1:].lower() if output else ""
    if format is None and suffix in ("xls", "ods", "tsv"):
        raise InputError(f"planfirst writes no {suffix} file. End the name in .xlsx or .csv.")
    format = format or _BY_SUFFIX.get(suffix, "markdown" if table and not output else "jsonl")
    if format in TABLE_FORMATS and not table:
        raise InputError(f"{format} is for a table. Add --table summary, or --table differences.")
    if table and (events or borderline or sample is not None):
        raise InputError("--table cannot be combined with --events, --sample or --borderline. Keep one.")
    if format in ("parquet", "xlsx") and output is None and sys.stdout.isatty():
        raise InputError(f"{format} is not text. Give -o FILE.")
    with working("Exporting"):
        if table:
            data = _table({folder: run} | {each: Run(each, **prices) for each in more}, table, format)
        elif disagreements:
            data = as_bytes(run.disagreements(sample, agent=agent), format)
        elif sample is None and not borderline:
            data = as_bytes(run.events() if events else run.episodes(), format)
        elif events:
            raise InputError("A sheet to mark holds answers, not events. Drop --events.")
        else:
            data = as_bytes(run.sample(sample, borderline=borderline), format)
    _write(data, output)
    if output and disagreements:
        say("In its column `better`, write this, that or neither. Work from the top, and skip none.", stderr=True)
        say(f"Then: {shlex.join(['planfirst', 'rescore', str(folder), '--labels', str(output)])}", stderr=True)
    if output and table and not run._results.has_prices:
        say("Its dollar columns are empty where no price is known. Add --price or --price-as.", stderr=True)


def _export_agent(folder: Path, agent: str, model: str | None, output: Path | None) -> None:
    pages_file = (output or Path("agent")).with_suffix(".pages.jsonl")
    with working("Exporting"):
        definition, corpus = measured_definition(folder, agent, model, pages_file)
        data = write_definition(definition).encode()
    if output and output.exists() and output.read_bytes() != data:  # a person may have edited it
        raise InputError(f"{output} exists, and differs. Give -o another name, or delete it first.")
    if corpus:
        _write(pages_as_lines(corpus).encode(), pages_file)
    _write(data, output)


def _write(data: bytes, output: Path | None) -> None:
    if output is None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    try:
        output.write_bytes(data)
    except OSError as error:
        raise InputError(f"Cannot write {output} ({error.strerror}). Give -o another path.") from error
    say(f"Wrote {output}", stderr=True, whole=True)


def _table(runs: Mapping[Path, Run], name: str, format: str) -> bytes:
    frames = {folder: run.summary() if name == "summary" else run.differences() for folder, run in runs.items()}
    for folder, frame in frames.items():
        if frame.empty:
            raise InputError(
                f"{folder} has no {name} yet. That needs a task that two agents, or for a summary one, finished."
            )
    if format not in TABLE_FORMATS:
        rows = pd.concat(frame.assign(run=str(folder)) if len(runs) > 1 else frame for folder, frame in frames.items())
        return as_bytes(rows.drop(columns="endings", errors="ignore"), format)
    table = paper_table(name, {str(folder): run._results for folder, run in runs.items()})
    return "\n".join(latex_table(table) if format == "latex" else markdown_table(table)).encode()
