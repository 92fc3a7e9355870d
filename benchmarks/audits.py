"""The time and memory of `planfirst audit`, on tau2's recorded conversations as a gateway would log them."""

import gzip
import json
import os
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.harness import PLANFIRST, measured

MODELS = {
    "gpt-4.1-mini": "gpt-4.1-mini",
    "gpt-5-mini": "gpt-5-mini",
    "gpt-5-nano": "gpt-5-nano",
    "gemini-3-flash": "gemini-3-flash-preview",
}
SIZES = (1_000, 10_000)  # conversations

Record = dict[str, Any]


def recorded_conversations(data: Path, name: str) -> list[list[Record]]:
    with gzip.open(data / f"tau2/recorded/{name}.jsonl.gz") as lines:
        return [row["messages"] for row in map(json.loads, lines)]


def as_log(conversation: list[Record], model: str, system: str = "") -> Iterator[Record]:
    """A request and its response for each model call, with no id of a session."""
    history = [{"role": "system", "content": system}] if system else []
    for recorded in conversation:
        message = _as_message(recorded)
        if recorded["role"] == "assistant" and recorded["usage"]:
            response = {"model": model, "choices": [{"message": message}], "usage": recorded["usage"]}
            yield {"request": {"model": model, "messages": list(history)}, "response": response}
        history.append(message)


def _as_message(recorded: Record) -> Record:
    message = {"role": recorded["role"], "content": recorded["content"]}
    if recorded["role"] == "tool":
        message["tool_call_id"] = recorded["id"]
    elif recorded["tool_calls"]:
        message["tool_calls"] = [
            {"id": call["id"], "function": {"name": call["name"], "arguments": json.dumps(call["arguments"])}}
            for call in recorded["tool_calls"]
        ]
    return message


def figures() -> Iterator[str]:
    if not (folder := os.environ.get("PLANFIRST_TEST_DATA")):
        yield "set PLANFIRST_TEST_DATA to the folder that holds tau2/"
        return
    conversations = recorded_conversations(Path(folder), "gpt-4.1-mini")
    policy = Path(folder, "tau2/retail/policy.md").read_text()
    for size in SIZES:
        with TemporaryDirectory() as scratch:
            log = Path(scratch, "log.jsonl")
            with log.open("w") as file:
                for number, conversation in enumerate(islice(cycle(conversations), size)):
                    for record in as_log(_made_unique(conversation, number), "gpt-4.1-mini", policy):
                        print(json.dumps(record), file=file)
            took = measured(PLANFIRST, "audit", log, "--format=json", PLANFIRST_QUIET="1")
            found = json.loads(took.output)["totals"]["conversations"]
            gigabytes = log.stat().st_size / 1e9
            yield f"{found:,} conversations, {gigabytes:.2f} GB: {took.seconds:.1f} s, {took.megabytes:.0f} MB"


def _made_unique(conversation: list[Record], number: int) -> list[Record]:
    """Copies would share their texts in memory, as real conversations do not."""
    changed = []
    for message in conversation:
        content = message["content"]
        if content and content.startswith("{"):
            content = f'{{"copy": {number}, {content[1:]}'
        elif content and changed:
            content = f"{content} ({number})"
        changed.append(message | {"content": content})
    return changed
