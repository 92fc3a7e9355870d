"""Episodes and events as files that other programs read."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from planfirst.experiments.store import Record
from planfirst.text import printable
from planfirst.trace import ModelCall, Note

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
                }


def as_bytes(frame: pd.DataFrame, format: str) -> bytes:
    if format == "parquet":
        return frame.to_parquet(index=False)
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
