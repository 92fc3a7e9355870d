"""The worked examples of the built-in suites."""

from pathlib import Path

from planfirst.runtime.examples import read_examples
from planfirst.task_input import Example


def built_in_examples(name: str) -> tuple[Example, ...]:
    return read_examples(Path(__file__).with_name("suites") / "worked" / f"{name}.toml")
