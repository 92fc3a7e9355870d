"""Fill a page's template, and put its style and script inside it."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

_HERE = Path(__file__).parent


def fill(template: str, scripts: Sequence[str], **values: object) -> str:
    script = "\n".join(['"use strict";', *((_HERE / f"{name}.js").read_text("utf-8") for name in scripts)])
    return (
        _environment()
        .get_template(template)
        .render(
            values,
            style=(_HERE / "style.css").read_text("utf-8"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


@cache  # it keeps the templates that it has compiled
def _environment() -> Environment:
    loader = FileSystemLoader(_HERE)
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters["prose"] = _prose
    return jinja


def _prose(text: str) -> Markup:
    """What stands between backticks is a command."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
