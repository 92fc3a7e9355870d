"""Fill a page's template, and put its style, script and data inside it."""

import base64
import hashlib
import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from planfirst.experiments.report.page.episodes import EpisodeList
from planfirst.experiments.report.page.packing import packed
from planfirst.experiments.report.page.traces import pack_traces

_HERE = Path(__file__).parent
_SCRIPTS = ("dom", "data", "address", "tables", "lists", "graph", "trace", "task", "main")  # each may use those before


def render(template: str, episodes: EpisodeList, first_pair: list[str], **values: object) -> str:
    """`first_pair` names the two arms that are compared until the reader chooses others."""
    script = "\n".join(['"use strict";', *((_HERE / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)])
    loader = FileSystemLoader(_HERE)
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters["prose"] = _prose
    traces, fixed_texts = pack_traces(episodes)
    return jinja.get_template(template).render(
        values,
        index=packed(episodes.as_data() | {"firstPair": first_pair}),
        traces=traces,
        fixed_texts=fixed_texts,
        task_count=len(episodes.tasks),
        style=(_HERE / "style.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _prose(text: str) -> Markup:
    """What stands between backticks is a command."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
