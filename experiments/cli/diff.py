"""`planfirst diff`."""

from pathlib import Path

from planfirst.errors import InputError
from planfirst.experiments.api import diff
from planfirst.experiments.cli.terminal import print_table, say
from planfirst.experiments.diff import Diff


def diff_command(base: Path, new: Path, format: str, page: Path | None, **limits: float | None) -> int:
    found = diff(base, new, **limits)
    if page:
        _write_page(found, page)
    if format != "text":
        print(found.json() if format == "json" else found.markdown())
        return found.exit_code
    say("What changed in the set-up", "bold")
    for change in found.setup or ["nothing that planfirst can see"]:
        say(f"- {change}")
    for table in found._tables():
        print_table(table)
    for place, sentence in enumerate(found._gate()):
        say(f"- {sentence}" if place else f"\n{sentence}", "" if place else "bold")
    return found.exit_code


def _write_page(found: Diff, page: Path) -> None:
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The page is HTML. End the name {page} in .html.")
    try:
        page.write_text(found.html(), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {page} ({error.strerror}). Give --page another path.") from error
    say(f"Page: {page}", stderr=True, whole=True)
