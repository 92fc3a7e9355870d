"""How well `auto` and the abstention rules agree with labels. The method is in README.md."""

import gzip
import hashlib
import json
import os
import re
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import planfirst
from planfirst.experiments.analysis.conclude import conclude
from planfirst.experiments.report.verdict import word_verdict
from planfirst.experiments.storage.manifest import Requirements
from planfirst.language.abstention import stance_of
from planfirst.scorers.auto.rules import score_reply
from planfirst.util.text import fold

REPLIES = Path(__file__).parent.parent / "tests/scorers/replies"


class Agreement(NamedTuple):
    agreed: float
    wrongly_accepted: float  # of the answers that people rejected
    borderline: float
    agreed_when_sure: float


class SystemVerdict(NamedTuple):
    higher: str  # as people rate the two
    lower: str
    names_lower: bool  # as the most accurate
    has_caution: bool


def held_out(data: Path, name: str) -> pd.DataFrame:
    """The answers to the half of the questions that the rules were not tuned on, with their scores."""
    lines = gzip.decompress((data / "judged" / f"{name}.jsonl.gz").read_bytes()).split(b"\n")
    answers = pd.DataFrame(row for row in map(json.loads, filter(None, lines)) if _half(row["question"]) == 1)
    scores = [score_reply(row.answer, row.gold, row.question) for row in answers.itertuples()]
    return answers.assign(right=[score.value == 1 for score in scores], borderline=[s.borderline for s in scores])


def _half(question: str) -> int:
    return hashlib.sha256(question.lower().strip(" ?").encode()).digest()[0] % 2


def agreement(answers: pd.DataFrame) -> Agreement:
    agreed = answers["right"] == answers["accepted"]
    wrongly_accepted = answers.loc[~answers["accepted"], "right"].mean()
    return Agreement(
        agreed.mean(), wrongly_accepted, answers["borderline"].mean(), agreed[~answers["borderline"]].mean()
    )


def system_verdicts(answers: pd.DataFrame) -> Iterator[SystemVerdict]:
    """Replay the systems' answers as agents of one run, and read the verdict on each pair."""
    answers = answers.drop_duplicates(["question", "system"])
    answers = answers[answers.groupby("question")["system"].transform("size") == answers["system"].nunique()]
    ranked = answers.groupby("system")["accepted"].mean().sort_values(ascending=False).index
    results = _replayed(answers)._results
    for higher, lower in combinations(ranked, 2):
        pair = replace(results, episodes=results.episodes[results.episodes["agent"].isin([higher, lower])])
        said = " ".join(word_verdict(pair, conclude(pair, Requirements())))
        names_lower = re.match(rf"{lower} \(\S+\) is the most accurate", said)
        yield SystemVerdict(higher, lower, bool(names_lower), "Caution:" in said)


def _replayed(answers: pd.DataFrame) -> planfirst.Run:
    def agent(system: str) -> Any:
        said = {fold(row.question): row.answer for row in answers.itertuples() if row.system == system}

        async def replay(episode: planfirst.Episode) -> str:
            return said[fold(episode.question)]

        replay.__name__ = system
        return replay

    tasks = answers.drop_duplicates("question")[["question", "gold"]].to_dict("records")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        agents = list(map(agent, answers["system"].unique()))
        unused = {"model": "unused", "base_url": "http://127.0.0.1:9/v1"}
        run = planfirst.compare(tasks=tasks, agents=agents, faults="none", out=folder, report=False, **unused)
        run.episodes()  # read it while its folder is there
    return run


def stances(file: Path) -> Counter[tuple[str, str]]:
    """How many replies with each label were given each stance."""
    rows = map(json.loads, file.read_text("utf-8").strip().split("\n"))
    return Counter((row["label"], stance_of(row["reply"], row["question"])) for row in rows)


def figures() -> Iterator[str]:
    for file in sorted(REPLIES.glob("*.jsonl")):
        counts = sorted(stances(file).items())
        yield f"{file.name}: " + ", ".join(f"{label} -> {stance} {count}" for (label, stance), count in counts)
    if not (folder := os.environ.get("PLANFIRST_TEST_DATA")):
        yield "Set PLANFIRST_TEST_DATA to a folder that holds judged/ for the rest."
        return
    for name in ("nq301", "evouna_nq"):
        answers = held_out(Path(folder), name)
        shown = ", ".join(f"{figure} {value:.1%}" for figure, value in agreement(answers)._asdict().items())
        yield f"{name}, {len(answers):,} answers: {shown}"
    for system, means in answers.groupby("system")[["accepted", "right", "borderline"]].mean().iterrows():
        yield "{}: people {:.0%}, auto {:.0%}, borderline {:.0%}".format(system, *means)
    yield from map(str, system_verdicts(answers))
