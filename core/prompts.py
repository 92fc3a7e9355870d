"""Prompt templates. Each set is a TOML file beside the code that fills it."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from jinja2 import Environment, StrictUndefined, Template, TemplateSyntaxError, meta

from planfirst.errors import InputError, unknown
from planfirst.util.records import read_toml

_JINJA = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)

WORDINGS = (1, 2, 3)  # for the second, `wording2-react.system` replaces `react.system`, and so on
_SEE_VALID_FILE = "`planfirst list prompts` prints a valid file."


class Prompts:
    """Templates by name, such as `react.system`. For code tasks, `code-react.system` replaces it, and so on."""

    def __init__(
        self,
        replaced: Mapping[str, str] | None = None,
        kind: str = "question",
        stored: Mapping[str, str] | None = None,
        *,
        full: bool = False,
        wording: int = 1,
    ) -> None:
        """`replaced` holds the user's templates, and `stored` the defaults that a resumed run started with.

        Every template is given `full`: whether the run wants full answers; and the worked `examples` that are shown.
        """
        self.full = full
        self.replaced = replaced or {}
        self.defaults = _for_kind(_built_in(), kind) | dict(stored or {})
        reworded = _for_kind(self.defaults | dict(self.replaced), f"wording{wording}")
        self.templates = reworded | _for_kind(self.replaced, kind)

    def render(self, name: str, /, **values: object) -> str:
        return _compiled(self.templates[name]).render({"examples": (), **values}, full=self.full).strip()

    def uses(self, name: str, variable: str) -> bool:
        return variable in _variables(self.templates[name])


def exact_answer_prompts() -> dict[str, str]:
    """For a run in which a sentence round the right answer would lose marks."""
    return {name.removeprefix("exact-"): text for name, text in _built_in().items() if name.startswith("exact-")}


def read_prompts(file: str | None) -> dict[str, str]:
    """Read a user's templates, which replace ours."""
    if file is None:
        return {}
    path = Path(file).expanduser()
    try:
        replaced = _flatten(read_toml(path))
    except AttributeError as error:
        raise InputError(f"Cannot read the prompts in {path}: {error}. {_SEE_VALID_FILE}") from error
    check_templates(replaced, path)
    return replaced


def check_templates(templates: Mapping[str, str], path: Path) -> None:
    for name, template in templates.items():
        if name not in _built_in():
            raise unknown(f"prompt in {path}:", name, _built_in())
        try:
            used = _variables(template)
        except TemplateSyntaxError as error:
            raise InputError(f"Cannot read the prompts in {path}: {error}. {_SEE_VALID_FILE}") from error
        allowed = _allowed_variables(name)
        if others := used - allowed:
            raise unknown(f"variable in {name} of {path}:", min(others), sorted(allowed))


def _allowed_variables(name: str) -> set[str]:
    """Its versions for other kinds of task, and in other wordings, are given the same ones."""
    versions = (text for other, text in _built_in().items() if other.rpartition("-")[2] == name.rpartition("-")[2])
    return {"full", "examples"}.union(*map(_variables, versions))


def _for_kind(templates: Mapping[str, str], kind: str) -> dict[str, str]:
    prefix = f"{kind}-"
    specific = {name.removeprefix(prefix): text for name, text in templates.items() if name.startswith(prefix)}
    return {**templates, **specific}


@cache
def _built_in() -> dict[str, str]:
    files = sorted(Path(__file__).parent.rglob("*.prompts.toml"))
    return {name: text for file in files for name, text in _flatten(read_toml(file)).items()}


def _flatten(tables: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    return {f"{table}.{name}": str(text) for table, texts in tables.items() for name, text in texts.items()}


@cache
def _variables(template: str) -> set[str]:
    return meta.find_undeclared_variables(_JINJA.parse(template))


@cache
def _compiled(template: str) -> Template:
    compiled = _JINJA.from_string(template)
    compiled.globals = dict(compiled.globals)  # as a ChainMap, copying it is most of a short template's cost
    return compiled
