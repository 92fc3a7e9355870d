"""`planfirst examples`."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomli_w

from planfirst.errors import InputError
from planfirst.experiments.analysis.learning import learn_from_run
from planfirst.experiments.cli.terminal import say
from planfirst.experiments.storage.database import reading
from planfirst.util.activity import working
from planfirst.util.text import plural


def examples_command(folder: Path, output: Path, count: int) -> None:
    if output.suffix.lower() not in (".toml", ".json"):
        raise InputError(f"Examples are written as TOML or JSON. End the name {output} in .toml or .json.")
    if count < 1:
        raise InputError(f"--count cannot be {count}. Give 1 or more.")
    with working("Reading the run"), reading(folder) as store:
        examples = learn_from_run(store, count)
    if not examples:
        raise InputError(
            "In this run no agent used tools to get a task right, with no fault, that `direct` did not. "
            "Run more tasks, or a stronger model."
        )
    document = {"examples": [asdict(example, dict_factory=_without_defaults) for example in examples]}
    is_toml = output.suffix.lower() == ".toml"
    text = tomli_w.dumps(document) if is_toml else json.dumps(document["examples"], indent=2, ensure_ascii=False)
    try:
        with output.open("x", encoding="utf-8") as file:  # one that is there may have been edited
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {output} ({error.strerror}). Give -o another path.") from error
    for example in examples:
        say(f"{example.question}\n  {' → '.join(step.tool for step in example.steps)} → {example.answer}")
    say(
        f"\nWrote {plural(len(examples), 'example')}. Read them, and then give `planfirst compare` "
        f"--examples {shlex.quote(str(output))}. It will leave those tasks out."
    )


def _without_defaults(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value or name in ("input", "observation", "answer")}
