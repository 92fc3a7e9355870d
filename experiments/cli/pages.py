"""Write the file that --page names."""

from pathlib import Path

from planfirst.errors import InputError
from planfirst.experiments.cli.terminal import say


def write_page(html: str, page: Path) -> None:
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The page is HTML. End the name {page} in .html.")
    try:
        page.write_text(html, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {page} ({error.strerror}). Give --page another path.") from error
    say(f"Page: {page}", stderr=True, whole=True)
