"""`planfirst export`."""

import sys
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.analysis.export import as_bytes
from planfirst.experiments.cli.parser import EXPORT_FORMATS, TABLE_FORMATS
from planfirst.experiments.cli.terminal import say
from planfirst.experiments.report.markup import latex_table, markdown_table
from planfirst.experiments.report.paper import differences_table, summary_table
from planfirst.experiments.run import Run
from planfirst.experiments.runner.labels import holds_marks
from planfirst.experiments.storage.database import FILE_NAME
from planfirst.util.activity import working

_BY_SUFFIX = {**{format: format for format in EXPORT_FORMATS}, "md": "markdown", "tex": "latex"}


def export_command(
    folder: Path,
    format: str | None,
    table: str | None,
    events: bool,
    sample: int | None,
    borderline: bool,
    output: Path | None,
    **prices: Any,
) -> None:
    run = Run(folder, **prices)
    if output and output.name.startswith(FILE_NAME):
        raise InputError(f"{output} would overwrite a run. Give -o another name.")
    if output and (sample is not None or borderline) and output.is_file() and holds_marks(output):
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
            data = _table(run, table, format)
        elif sample is None and not borderline:
            data = as_bytes(run.events() if events else run.episodes(), format)
        elif events:
            raise InputError("A sheet to mark holds answers, not events. Drop --events.")
        else:
            data = as_bytes(run.sample(sample, borderline=borderline), format)
    if output is None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    try:
        output.write_bytes(data)
    except OSError as error:
        raise InputError(f"Cannot write {output} ({error.strerror}). Give -o another path.") from error
    say(f"Wrote {output}", stderr=True, whole=True)
    if table and not run._results.has_prices:
        say("Its dollar columns are empty where no price is known. Add --price or --price-as.", stderr=True)


def _table(run: Run, name: str, format: str) -> bytes:
    frame = run.summary() if name == "summary" else run.differences()
    if frame.empty:
        raise InputError(
            f"This run has no {name} yet. That needs a task that two agents, or for a summary one, finished."
        )
    if format not in TABLE_FORMATS:
        return as_bytes(frame.drop(columns="endings", errors="ignore"), format)
    table = summary_table(run._results) if name == "summary" else differences_table(run._results)
    return "\n".join(latex_table(table) if format == "latex" else markdown_table(table)).encode()
