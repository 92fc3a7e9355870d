"""Write report.html, summary.md and the charts."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent

from jinja2 import Environment, StrictUndefined

from planfirst.errors import InputError
from planfirst.experiments.analysis.results import Results, architecture_of
from planfirst.experiments.report import PAGE_NAME, details, tables
from planfirst.experiments.report.cautions import cautions, footnotes
from planfirst.experiments.report.charts import charts
from planfirst.experiments.report.markup import markdown_table, markdown_text
from planfirst.experiments.report.tables import Table
from planfirst.experiments.report.traces import page_data, script_json
from planfirst.experiments.report.verdict import verdict
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.store import Store
from planfirst.spec import split_spec, summary_of
from planfirst.util.text import printable

_HERE = Path(__file__).parent
_TABLES = {
    "pairs": details.pairs_table,
    "roles": details.roles_table,
    "conduct": details.conduct_table,
    "causes": details.causes_table,
    "tools": details.tools_table,
}


def write_report(
    results: Results, store: Store, requirements: Requirements, slice_by: str | None, folder: Path, code: str
) -> Path:
    manifest, sentences = results.manifest, verdict(results, requirements)
    headlines = tables.headline_tables(results, slice_by)
    made = headlines | {name: table for name, make in _TABLES.items() if results.groups and (table := make(results))}
    drawn, data = charts(results), page_data(results, store)
    known = {split_spec(agent)[0]: architecture_of(agent, manifest) for agent in manifest.grid.agents}
    script = (_HERE / "page.js").read_text("utf-8")
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    page = jinja.from_string((_HERE / "page.html").read_text("utf-8")).render(
        heading=tables.heading(results),
        manifest=manifest,
        cautions=list(cautions(results)),
        footnotes=list(footnotes(results)),
        verdict=sentences,
        shipping_code=code,
        ideas={name: summary_of(architecture.run) for name, architecture in known.items() if architecture},
        tables=made,
        headlines=list(headlines),
        charts={chart.name: chart for chart in drawn},
        baseline=tables.condition(results.baseline) if results.groups else "",
        tasks_shown=len(data["tasks"]),
        tasks_run=results.episodes["task_id"].nunique(),
        data=script_json(data),
        style=(_HERE / "page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    files = {PAGE_NAME: page.encode(), "summary.md": "\n".join(_markdown(results, sentences, code, made)).encode()}
    for chart in drawn:
        files |= {f"charts/{chart.name}.svg": chart.svg.encode(), f"charts/{chart.name}.png": chart.png}
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            partial = folder / f"{name}.partial"
            partial.write_bytes(content)
            partial.replace(folder / name)
    except OSError as error:
        raise InputError(
            f"Cannot write the report in {folder} ({error.strerror}). The run itself is safe: "
            "try `planfirst report DIR -o OTHER_FOLDER`."
        ) from error
    return folder / PAGE_NAME


def _markdown(results: Results, sentences: Sequence[str], code: str, made: dict[str, Table]) -> Iterator[str]:
    yield f"# {markdown_text(tables.heading(results))}\n"
    yield from (f"> {markdown_text(caution)}\n" for caution in cautions(results))
    yield f"{markdown_text(' '.join(sentences))}\n"
    if code:
        yield f"To ship it:\n\n{indent(printable(code), '    ')}\n"
    for table in made.values():
        yield f"## {markdown_text(table.title)}\n"
        yield from markdown_table(table)
    yield from (f"- {markdown_text(footnote)}" for footnote in footnotes(results))
    yield ""
