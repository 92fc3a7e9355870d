"""Episodes and events as files that other programs read."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from planfirst.errors import InputError
from planfirst.experiments.storage.records import Record
from planfirst.trace import ModelCall, Note
from planfirst.util.extras import require_extra
from planfirst.util.text import printable

_LONGEST_CELL, _MOST_ROWS = 32_767, 1 << 20  # Excel's limits
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")


def event_rows(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    for record in records:
        for event in record.trace.events:
            row = {**record.cell._asdict(), "event": event.id, "type": event.type, "text": event.text}
            if isinstance(event, Note):
                yield row | {"kind": event.kind}
                continue
            row |= {"after": list(event.after), "start_s": event.start, "seconds": event.end - event.start}
            if isinstance(event, ModelCall):
                reply = event.reply
                usage = asdict(reply.usage)
                yield row | {
                    "role": event.role,
                    "called_model": event.model,
                    "messages": [{"role": message.speaker, "content": message.text} for message in event.messages],
                    "reasoning": reply.reasoning,
                    "function_calls": reply.function_calls,
                    "finish": reply.finish,
                    **{f"{name}_tokens": usage[name] for name in ("input", "cached", "output", "reasoning")},
                    "usage_estimated": reply.usage.estimated,
                }
            else:
                yield row | {
                    "tool": event.tool,
                    "input": event.input,
                    "step": event.step or None,
                    "failure": event.failure,
                    "struck_by": event.fault,
                    "write_outcome": event.outcome,
                }


def as_bytes(frame: pd.DataFrame, format: str) -> bytes:
    if format == "parquet":
        require_extra("parquet", "Writing Parquet")
        return frame.to_parquet(index=False)
    if format == "xlsx":
        return _workbook(frame)
    if format == "csv":
        return (
            frame.astype(object).map(_as_cell, na_action="ignore").to_csv(index=False, lineterminator="\r\n").encode()
        )
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    # ASCII, so that no text can act on a terminal or be taken for the end of a line.
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def _as_cell(value: Any) -> Any:
    if isinstance(value, list):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    # A leading apostrophe keeps a spreadsheet from running text as a formula.
    return printable(f"'{value}" if _FORMULA.match(value) else value)


def _workbook(frame: pd.DataFrame) -> bytes:
    from openpyxl.styles import Alignment

    def as_text(value: Any) -> Any:
        value = json.dumps(value) if isinstance(value, list) else value
        return printable(value) if isinstance(value, str) else value

    cells = frame.astype(object).map(as_text, na_action="ignore")
    longest = max((len(value) for value in cells.to_numpy().flat if isinstance(value, str)), default=0)
    if longest > _LONGEST_CELL or len(cells) >= _MOST_ROWS:
        raise InputError("A workbook cannot hold so much text in a cell, or so many rows. Export Parquet or jsonl.")
    with pd.ExcelWriter(file := io.BytesIO(), engine="openpyxl") as writer:
        cells.to_excel(writer, index=False, freeze_panes=(1, 0))
        if "better" in frame:  # a sheet of disagreements is read row by row
            for column in "ABC":
                writer.book.worksheets[0].column_dimensions[column].width = 60
        for row in writer.book.worksheets[0].iter_rows():
            for cell in row:
                if cell.data_type in ("f", "e"):  # text that looks like a formula or an error
                    cell.data_type = "s"
                if "better" in frame:
                    cell.alignment = Alignment(vertical="top", wrap_text=cell.coordinate[0] in "ABC")
    return file.getvalue()
