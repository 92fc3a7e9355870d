"""`planfirst diff`."""

from pathlib import Path

from planfirst.experiments.api import diff
from planfirst.experiments.cli.pages import write_page
from planfirst.experiments.cli.terminal import print_table, say
from planfirst.experiments.diff import Diff


def diff_command(base: Path, new: Path, format: str, page: Path | None, **limits: float | None) -> int:
    found = diff(base, new, **limits)
    if page:
        write_page(found.html(), page)
    if format == "text":
        print_diff(found)
    else:
        print(found.json() if format == "json" else found.markdown())
    return found.exit_code


def print_diff(found: Diff, page: Path | None = None) -> None:
    say("What changed in the set-up", "bold")
    for change in found.setup or ["nothing that planfirst can see"]:
        say(f"- {change}")
    for table in found._tables():
        print_table(table)
    for place, sentence in enumerate(found._gate()):
        say(f"- {sentence}" if place else f"\n{sentence}", "" if place else "bold")
    if page:
        say(f"\nPage: {page}", whole=True)
