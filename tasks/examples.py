"""Worked examples in their neutral form, read from TOML or JSON."""

import json
import tomllib
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from planfirst.briefing import REFERENCE, Example
from planfirst.errors import InputError

_FORM = "Each example has a question, an answer and steps with thought, tool, input and observation."


def built_in_examples(name: str) -> tuple[Example, ...]:
    return read_examples(Path(__file__).with_name("worked") / f"{name}.toml")


def read_examples(path: Path) -> tuple[Example, ...]:
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix.lower() == ".toml":
            records = tomllib.loads(text).get("examples")
        elif text.lstrip().startswith("["):
            records = json.loads(text)
        else:
            records = [json.loads(line) for line in text.split("\n") if line.strip()]
        examples = TypeAdapter(tuple[Example, ...]).validate_python(records)
    except ValidationError as error:
        problem = error.errors()[0]
        place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
        raise InputError(f"{path}, examples {place}: {problem['msg']}. {_FORM}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the examples in {path}: {error}. {_FORM}") from error
    for number, example in enumerate(examples, 1):
        for earlier, step in enumerate(example.steps):
            for match in REFERENCE.finditer(f"{step.thought} {step.input}"):
                if not 1 <= int(match[1]) <= earlier:
                    raise InputError(f"{path}, example {number}: {match[0]} must name an earlier step.")
    return examples
