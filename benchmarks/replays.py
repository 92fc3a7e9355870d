"""What replay can tell, on tau2's recordings: one model's stand for production, and another's for a candidate."""

import gzip
import json
import os
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.audits import MODELS, Record
from planfirst.experiments.analysis.replay import Tally, estimate_gap
from planfirst.tasks.recording import RecordedCall
from planfirst.toolspec import name_only_reads
from planfirst.traces.replay import UNRECORDED, Replay, key_of, shared_reads

SAMPLE = 30  # conversations
DRAWS = 400


class Played(NamedTuple):
    calls: list[RecordedCall]
    is_right: bool | None  # by the database at its end

    @property
    def writes(self) -> list[tuple[str, str]]:
        return sorted(key_of(call.tool, call.arguments) for call in self.calls if call.has_written)


def read_played(data: Path, name: str) -> dict[str, Played]:
    with gzip.open(data / f"tau2/recorded/{name}.jsonl.gz") as lines:
        rows = list(map(json.loads, lines))
    verdicts = (((row["reward_info"] or {}).get("db_check") or {}).get("db_match") for row in rows)
    return {
        row["task_id"]: Played(_calls_in(row["messages"]), right) for row, right in zip(rows, verdicts, strict=True)
    }


def _calls_in(messages: list[Record]) -> list[RecordedCall]:
    results = {message["id"]: message for message in messages if message["role"] == "tool"}
    calls = []
    for message in messages:
        for call in (message["tool_calls"] or ()) if message["role"] == "assistant" else ():
            result, name = results.get(call["id"]), call["name"]
            if result and name not in ("calculate", "transfer_to_human_agents"):  # these touch no record
                writes = not name_only_reads(name)
                calls.append(RecordedCall(name, call["arguments"], result["content"], writes, result["error"], 0))
    return calls


def answer_reads(recorded: dict[str, Played], candidate: dict[str, Played]) -> tuple[float, int]:
    """The share of the candidate's reads that are answered, and how many answers differ from the real tool's."""
    shared = shared_reads([[each.calls] for each in recorded.values()])
    reads = answered = wrong = 0
    for task, played in candidate.items():
        replay = Replay([recorded[task].calls], 0, shared)
        for call in played.calls:
            observed = replay.answer(call.tool, call.arguments, writes=call.writes)
            if not call.writes:
                reads += 1
                answered += observed is not UNRECORDED
                wrong += observed is not UNRECORDED and observed.result.text != call.result
    return answered / reads, wrong


def estimate_gaps(recorded: dict[str, Played], candidate: dict[str, Played]) -> tuple[float, float]:
    """The error with every disagreement marked, and how often the interval from a sample holds the true gap."""
    pairs = [(recorded[task], candidate[task]) for task in recorded]
    pairs = [(old, new) for old, new in pairs if None not in (old.is_right, new.is_right)]
    truth = sum(int(new.is_right) - int(old.is_right) for old, new in pairs) / len(pairs)
    marked = [Tally(int(new.is_right) - int(old.is_right), 1) for old, new in pairs if old.writes != new.writes]
    agreed = [Tally()] * (len(pairs) - len(marked))
    random, held = Random(0), 0
    for _ in range(DRAWS):
        random.shuffle(marked)
        gap = estimate_gap([*marked[:SAMPLE], *[Tally(unmarked=1)] * len(marked[SAMPLE:]), *agreed])
        held += gap.low <= truth <= gap.high
    return abs(estimate_gap([*marked, *agreed]).value - truth), held / DRAWS


def figures() -> Iterator[str]:
    if not (folder := os.environ.get("PLANFIRST_TEST_DATA")):
        yield "set PLANFIRST_TEST_DATA to the folder that holds tau2/"
        return
    played = {name: read_played(Path(folder), name) for name in MODELS}
    for old, new in permutations(MODELS, 2):
        share, wrong = answer_reads(played[old], played[new])
        error, held = estimate_gaps(played[old], played[new])
        yield (
            f"{new} on {old}: {share:.1%} of reads answered, {wrong} wrongly; "
            f"the gap is off by {100 * error:.1f} points, and a sample's interval holds it in {held:.1%}"
        )
