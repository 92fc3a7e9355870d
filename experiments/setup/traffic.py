"""Read the conversations in a user's traces, for an audit or a replay."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from planfirst.errors import InputError
from planfirst.experiments.setup.own_traces import read_run
from planfirst.experiments.storage.database import FILE_NAME
from planfirst.experiments.storage.manifest import RunManifest
from planfirst.models.prices import Price, listed_price
from planfirst.models.providers import read_environment
from planfirst.traces.conversations import join_conversations
from planfirst.traces.files import files_in
from planfirst.traces.reading import FORMATS, Reading, Skipped
from planfirst.traces.record import Conversation
from planfirst.traces.spans import distinct_calls
from planfirst.util.activity import working
from planfirst.util.text import plural


@dataclass(frozen=True)
class Traces:
    conversations: list[Conversation]
    files: dict[str, int]  # by format
    skipped: list[Skipped]
    runs: list[RunManifest]  # those of the paths that are runs of our own

    def price_of(self, model: str) -> Price | None:
        """None if it is unknown or free. Gateways put their own names before a model's."""
        price = next((run.prices[model] for run in self.runs if run.prices.get(model)), None)
        try:
            if model and not price:
                price = listed_price(model) or listed_price(model.rpartition("/")[2])
        except InputError:
            return None
        return None if price is None or price.is_free else price


def read_traces(paths: Iterable[str | os.PathLike[str]], agent: str | None = None) -> Traces:
    """A path is a file, a folder of them, or a run, of which `agent` chooses one agent."""
    read_environment()  # so that no secret in it is shown
    files = files_in(Path(path).expanduser() for path in paths)
    folders = {file.parent for file in files if file.name == FILE_NAME}
    if agent and not folders:
        raise InputError("--agent chooses among the agents of a run, and no path is one. Remove it.")
    reading, runs = Reading(), []
    for file in files:
        with working(f"Reading {file}"):
            if file.name == FILE_NAME:
                runs.append(read_run(file.parent, agent, reading))
            elif folders.isdisjoint(file.parents):  # a run's other files repeat it
                reading.read_file(file)
    with working("Joining the calls"):
        calls = distinct_calls(reading.spans)
        reading.spans.clear()
        conversations = join_conversations(calls, reading.pool)
    reading.skip("record", "another holds the same model call", count=calls.repeats)
    reading.skip("model call", "it failed, and was not billed", count=calls.failures)
    reading.skip("embedding", "no architecture changes it", count=calls.embeddings)
    if not conversations:
        raise InputError(_why_there_is_nothing(reading))
    return Traces(conversations, dict(reading.files), list(reading.skipped.values()), runs)


def _why_there_is_nothing(reading: Reading) -> str:
    skipped = "".join(f" Skipped {each}." for each in list(reading.skipped.values())[:3])
    if reading.files:
        read = f"{plural(reading.files.total(), 'file')} ({', '.join(reading.files)})"
        return f"There is no model call in {read}.{skipped} Export the spans of your model's calls too."
    known = ", ".join(format.NAME for format in FORMATS)
    return f"There are no traces to read.{skipped} Give JSON or JSON Lines in a known format ({known}), or a run."
