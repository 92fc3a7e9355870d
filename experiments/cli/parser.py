"""The commands and their flags. Nothing heavy is imported here, so that `--help` is quick."""

import warnings
from argparse import SUPPRESS, Action, ArgumentParser, BooleanOptionalAction, Namespace, RawDescriptionHelpFormatter
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn, cast

from planfirst.errors import InputError
from planfirst.experiments.setup.settings import GridSettings, Settings, VerdictSettings
from planfirst.experiments.tuning.settings import NOT_FOR_TUNING, TuningSettings
from planfirst.runtime.settings import COMMON, HAS_SECRETS, HEADINGS, SamplingSettings, ServerSettings
from planfirst.spec import flag_name

EXPORT_FORMATS = ("jsonl", "csv", "parquet", "xlsx")
TABLE_FORMATS = ("markdown", "latex")
LAST_SCORING = -1
HELP_ALL = "--help-all"
ASK_DEFAULTS = {"agents": "react,rewoo", "faults": "none"}
TOPICS = ("agents", "suites", "tools", "faults", "scorers", "providers", "prompts")

_COMMON = Settings.marked(COMMON)
_FOR_ASK = [
    name
    for name in Settings.model_fields
    if name not in (*GridSettings.model_fields, *VerdictSettings.model_fields, "traces")
]
_FOR_CHECK = [name for name in ServerSettings.model_fields | SamplingSettings.model_fields if name != "retries"]
_PRICING = ("price", "price_as", "cache_hit_rate")
# Each job, with the few flags that it needs.
_JOBS = {
    "Audit your traces": "audit TRACES",
    "Compare on them": "compare --traces TRACES --model NAME --budget DOLLARS",
    "Compare on a sheet": "compare --tasks FILE --tools FILE.py --model NAME",
    "Test failing tools": "compare --out DIR --faults none,error@0.3",
    "Tune": "tune --tasks FILE --tools FILE.py --model NAME --budget DOLLARS --out DIR",
    "Gate a change": "compare --gate BASE --max-drop POINTS",
    "Ship": "export DIR --agent NAME -o agent.toml",
}
_EXIT_CODES = "exit codes: 0 done; 1 stopped early, and resumable; 2 bad usage or input; 130 interrupted"


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would be broken by tomorrow's flag.
        super().__init__(allow_abbrev=False, formatter_class=RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        typed = [word.partition("=")[0] for word in message.split() if "unrecognized" in message and word[:2] == "--"]
        near = get_close_matches(typed[0], map(flag_name, Settings.model_fields), n=1) if typed else []
        guess = f" Did you mean {near[0]}?" if near and near != typed[:1] else ""
        where = (
            f"`{self.prog} COMMAND --help`, or `{self.prog} compare {HELP_ALL}`" if typed else f"`{self.prog} --help`"
        )
        raise InputError(f"{message}.{guess} See {where}.")


class _Once(Action):
    """For a flag that takes one value for the whole run."""

    def __call__(self, parser: ArgumentParser, given: Namespace, value: Any, flag: str | None = None) -> None:
        if getattr(given, self.dest, value) != value:
            if self.dest == "base_url":
                raise InputError(
                    "--base-url is for all the models, so it can be given once. To give each its own, write "
                    "--model a:base_url=URL --model b:base_url=URL."
                )
            warnings.warn(f"{flag} takes one value and was given twice. The last is used.", stacklevel=1)
        setattr(given, self.dest, value)


def build_parser(*, explains_every_flag: bool) -> ArgumentParser:
    """Every flag is always accepted. The help of `compare` and `ask` may show only those that most runs need."""
    parser = _Parser(
        prog="planfirst",
        description="Compare agent architectures on your tasks, your model and your tools.\n"
        f"`planfirst audit` and a bare `planfirst compare` need no API key.\n\n{_show_jobs()}",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.add_argument("--debug", action="store_true", help="show tracebacks")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, help: str, *, on_run: bool = False) -> ArgumentParser:
        added = commands.add_parser(name, help=help, description=f"{help[0].upper()}{help[1:]}.\n\n{_show_jobs(name)}")
        added.add_argument("--debug", action="store_true", default=SUPPRESS, help="show tracebacks")
        if on_run:
            added.add_argument("folder", type=Path, metavar="DIR", help="a run's folder")
        return added

    def add_run_settings(added: ArgumentParser, names: Collection[str], helps: Mapping[str, str] = {}) -> None:
        hidden = [] if explains_every_flag else [name for name in names if name not in _COMMON]
        added.add_argument(HELP_ALL, action="help", help="show every flag")
        added.epilog = f"There are {len(hidden)} more flags: see `{added.prog} {HELP_ALL}`." if hidden else _EXIT_CODES
        _add_settings(added, names, {**helps, **dict.fromkeys(hidden, SUPPRESS)})

    audit = command("audit", "read your agent's traces, and say what another architecture would save")
    audit.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="files or folders of traces, or a run")
    audit.add_argument("--price", metavar="IN,OUT[,CACHED]", help="dollars a million tokens, for an unlisted model")
    audit.add_argument("--price-as", metavar="MODEL", help="also show what this model would save")
    audit.add_argument("--agent", metavar="NAME", help="which agent of a run; by default its current one, or a loop")
    audit.add_argument("--format", choices=("text", "json"), default="text", help="by default, text")
    audit.add_argument("--page", type=Path, metavar="FILE.html", help="also write a page, with every tool and shape")

    compare = command("compare", "run several agents on the same tasks, and say which to ship")
    compare.usage = "planfirst compare [EXPERIMENT.toml] [options]"
    compare.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="EXPERIMENT.toml",
        help="a file of these settings; a flag overrides the file",
    )
    add_run_settings(compare, Settings.model_fields)

    tune = command("tune", "search for better prompts, examples and options, and test them on sealed tasks")
    tune.usage = "planfirst tune [EXPERIMENT.toml] --budget DOLLARS --out DIR [options]"
    tune.add_argument("file", nargs="?", type=Path, metavar="EXPERIMENT.toml", help="as for `compare`")
    for name, field in TuningSettings.model_fields.items():
        metavar = cast(dict[str, str], field.json_schema_extra)["metavar"]
        tune.add_argument(flag_name(name), default=SUPPRESS, metavar=metavar, help=field.description)
    helps = {"out": "the folder for the search and its last comparison; give the same command again to resume"}
    add_run_settings(tune, [name for name in Settings.model_fields if name not in NOT_FOR_TUNING], helps)

    ask = command("ask", "ask one question, and print its traces as they happen")
    ask.usage = "planfirst ask QUESTION [options]"
    ask.add_argument("question", metavar="QUESTION")
    add_run_settings(ask, _FOR_ASK, _ask_helps())

    check = command("check", "try a model, or a whole experiment on one task, and say what to change if it fails")
    check.usage = "planfirst check [EXPERIMENT.toml] [options]"
    check.epilog = "It also takes --tasks, --tools, --agents and the other flags that set up an agent."
    check.add_argument("file", nargs="?", type=Path, metavar="EXPERIMENT.toml", help="try its tools and each agent")
    of_experiments = [name for name in (*_FOR_ASK, "traces") if name not in (*_FOR_CHECK, "out", "faults")]
    _add_settings(check, [*_FOR_CHECK, *of_experiments], dict.fromkeys(of_experiments, SUPPRESS))

    show = command("show", "print what each agent did on one task, side by side", on_run=True)
    show.add_argument("task_id", metavar="TASK_ID")
    for axis in ("agent", "fault"):
        show.add_argument(f"--{axis}", help=f"only this {axis}")
    show.add_argument("--prompts", action="store_true", help="print what each model call was sent, too")

    report = command("report", "make a stored run's tables and report again, with no model call", on_run=True)
    report.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="by default, the run's own folder")
    _add_settings(
        report, ("current", "margin", "min_score", "max_latency", "max_cost", "max_harm", "by", "details", *_PRICING)
    )

    rescore = command("rescore", "score a stored run again, without running any agent", on_run=True)
    rescore.add_argument("--scorer", metavar="SPEC", help="by default the run's own, with today's rules")
    rescore.add_argument("--labels", type=Path, metavar="FILE", help="an exported sheet with your marks")
    rescore.add_argument("--history", action="store_true", help="list the run's scorings, and change nothing")
    rescore.add_argument(
        "--restore", type=int, nargs="?", const=LAST_SCORING, metavar="N", help="put back scoring N, or the last"
    )
    _add_settings(rescore, ("judge", "base_url", "api", "extra_body", "price", "budget", "concurrency", "details"))

    steer = command("steer", "replace one thought of a stored ReAct episode, and go on from there", on_run=True)
    steer.add_argument("task_id", metavar="TASK_ID")
    steer.add_argument("--step", type=int, required=True, metavar="N", help="which thought, counted from 1")
    steer.add_argument("--thought", required=True, metavar="TEXT", help="what to think instead")
    for axis in ("agent", "model", "fault", "repeat"):
        steer.add_argument(f"--{axis}", type=int if axis == "repeat" else str, help="by default, the run's first")
    secret = Settings.marked(HAS_SECRETS)
    _add_settings(steer, secret, dict.fromkeys(secret, "as the run had it; only if it held a secret"))

    export = command("export", "write a row for each episode or event, or an agent's definition", on_run=True)
    export.add_argument("more", nargs="*", type=Path, metavar="DIR", help="with --table, more runs to put in it")
    export.add_argument(
        "--format", choices=(*EXPORT_FORMATS, *TABLE_FORMATS), help="by default, FILE's ending or jsonl"
    )
    export.add_argument("--table", choices=("summary", "differences"), help="a row for each agent, or for each pair")
    export.add_argument("--events", action="store_true", help="a row for each model call, tool call and note")
    export.add_argument("--sample", type=int, metavar="N", help="N answers to mark, for `rescore --labels`")
    export.add_argument("--borderline", action="store_true", help="such a sheet of the borderline answers")
    export.add_argument("--disagreements", action="store_true", help="such a sheet of a replay's disagreements")
    export.add_argument("--agent", metavar="NAME", help="that agent's definition, to review and to ship")
    export.add_argument("--model", metavar="NAME", help="with --agent, if the run has several")
    export.add_argument("-o", "--output", type=Path, metavar="FILE", help="by default, standard output")
    _add_settings(export, _PRICING)

    diff = command("diff", "compare a run with an earlier one; with a limit, fail if it got worse")
    diff.epilog = "exit codes: 0 the limits hold; 3 one is broken; 4 the data cannot tell; 2 bad usage or input"
    diff.add_argument("base", type=Path, metavar="BASE", help="the earlier run's folder")
    diff.add_argument("new", type=Path, metavar="NEW", help="the later run's folder")
    diff.add_argument("--max-drop", type=float, metavar="POINTS", help="the most that accuracy may fall")
    diff.add_argument("--max-cost-rise", type=float, metavar="PERCENT", help="the most that cost may rise")
    diff.add_argument("--max-latency-rise", type=float, metavar="PERCENT", help="the most that mean latency may rise")
    diff.add_argument("--max-harm", type=float, metavar="PERCENT", help="the most episodes that may do harm")
    diff.add_argument("--format", choices=("text", "markdown", "json"), default="text", help="by default, text")
    diff.add_argument("--page", type=Path, metavar="FILE.html", help="also write a page, with the traces side by side")

    examples = command("examples", "learn worked examples from a run's successful episodes", on_run=True)
    examples.add_argument("-o", "--output", type=Path, metavar="FILE", required=True, help="a new TOML or JSON file")
    examples.add_argument("--count", type=int, default=4, metavar="N", help="the most examples to write (4)")

    listing = command("list", "list agents, suites, tools and faults, with their options")
    listing.add_argument("topic", nargs="?", choices=TOPICS)
    listing.add_argument("agent", nargs="?", metavar="AGENT", help="after `prompts`, print only this agent's")
    return parser


def _show_jobs(command: str = "") -> str:
    return "\n".join(f"{job}:\n  planfirst {usage}" for job, usage in _JOBS.items() if usage.startswith(command))


def _ask_helps() -> dict[str, str]:
    """For the flags whose defaults are not those of `compare`."""
    fields = Settings.model_fields
    helps = {name: f"{fields[name].description} (default: {value})" for name, value in ASK_DEFAULTS.items()}
    return helps | {"out": "a folder to keep the run in; by default it is not kept"}


def _add_settings(parser: ArgumentParser, names: Collection[str], helps: Mapping[str, str] = {}) -> None:
    has_many = len(names) > len(_COMMON)
    groups = {title: parser.add_argument_group(title) for title in (HEADINGS if has_many else ["settings"])}
    for name in names:
        field = Settings.model_fields[name]
        extra = cast(dict[str, str], field.json_schema_extra)
        title = extra["group"] if has_many else "settings"
        default = ",".join(field.default) if isinstance(field.default, list) else field.default
        has_default = not isinstance(default, bool) and default not in (None, "", {})
        help = f"{field.description} (default: {default})" if has_default else field.description
        if isinstance(field.default, bool):
            kind: dict[str, Any] = {
                "action": BooleanOptionalAction if field.default or name == "race" else "store_true"
            }
        else:
            is_repeatable = isinstance(field.default, list) or (name == "price" and "model" in names)
            kind = {"action": "append" if is_repeatable else _Once, "metavar": extra["metavar"]}
        groups[title].add_argument(flag_name(name), default=SUPPRESS, help=helps.get(name, help), **kind)
