"""`planfirst audit`."""

from pathlib import Path

from planfirst.experiments.audit import wording
from planfirst.experiments.audit.api import Audit, audit
from planfirst.experiments.cli.pages import write_page
from planfirst.experiments.cli.terminal import print_table, say

# So that it fits one screen. The page has them all.
_MOST_TOOLS = 4
_MOST_SHAPES = 3
_LONGEST_LINE = 110


def audit_command(paths: list[Path], format: str, page: Path | None, **options: str | None) -> None:
    result = audit(*paths, **options)
    if page:
        write_page(result.html(), page)
    if format == "json":
        print(result.json())
    else:
        _print_audit(result)


def _print_audit(result: Audit) -> None:
    found = result.findings
    for sentence in wording.what_was_read(found):
        say(sentence)

    say("\nWhere the money goes", "bold")
    say(f"{wording.spending(found)} {wording.sources(found)} {wording.cache(found)}")

    if table := wording.tools_table(found, _MOST_TOOLS):
        print_table(table)
    for sentence in wording.about_tools(found):
        say(sentence.replace("`", ""), whole="--faults" in sentence)

    if found.dependencies.shapes:
        say("\nWhat depended on what", "bold")
        say(wording.dependencies(found))
    for shape in found.dependencies.shapes[:_MOST_SHAPES]:
        line = f"{shape.turns:>6,}  {wording.outline(shape)}"
        say(line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 1]}…")

    if found.savings:
        print_table(wording.savings_table(found, with_assumptions=False))
        say("What the low end assumes, or the high end:", "dim")
    for saving in found.savings:
        say(f"  {wording.CHANGES[saving.change]}: {wording.ASSUMPTIONS[saving.change]}", "dim")

    say(f"\n{result.advice}", "bold")
    say(result.command)
