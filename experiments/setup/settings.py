"""The settings of a run: an agent's, and those of the experiment around it."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from planfirst.runtime.settings import (
    COMMON,
    GRID,
    HAS_PATHS,
    HAS_SECRETS,
    IS_PATH,
    MONEY,
    OWN,
    VERDICT,
    AgentSettings,
    Group,
    Names,
    NamesOrFunctions,
    Text,
    as_axes,
    as_text,
    flag,
)


def _as_texts(value: Any) -> list[Any]:
    return [as_text(each) for each in (value if isinstance(value, list | tuple) else [value])]


Texts = Annotated[list[str], BeforeValidator(_as_texts)]


class SubjectSettings(Group):
    """What is compared, and on what."""

    tasks: Annotated[Any, BeforeValidator(as_text)] = flag(
        "atlas",
        "FILE",
        COMMON,
        "your file of questions and answers, or a suite that `planfirst list suites` names",
        marks=[HAS_PATHS],
    )
    traces: Texts = flag(
        [], "PATH", COMMON, "replay your agent's recorded turns, in place of --tasks; may be repeated", marks=[IS_PATH]
    )
    agents: NamesOrFunctions = flag(
        ["direct", "react", "rewoo"],
        "LIST",
        COMMON,
        "the architectures to compare, as in `planfirst list agents`; yours is external:call=FILE.py:function",
        marks=[HAS_PATHS, HAS_SECRETS],
    )


class EpisodeSettings(Group):
    """How each episode is played and scored."""

    faults: Names = flag(
        ["none", "no-evidence"],
        "LIST",
        COMMON,
        "how the tools are made to fail, such as none,error@0.3; see `planfirst list faults`",
    )
    judge: str | None = flag(None, "MODEL", COMMON, "a model that scores rubrics, and answers that rules are unsure of")
    out: Text | None = flag(
        None, "DIR", COMMON, "the folder to store the run in; give it again to resume the run (default: runs/TIME)"
    )
    scorer: Any = flag(
        None, "NAME", OWN, "a scorer that `planfirst list scorers` names, or FILE.py:function", marks=[HAS_PATHS]
    )
    user_model: str | None = flag(
        None, "MODEL", OWN, "the model that plays a simulated user (default: the first --model)"
    )
    allow_side_effects: bool = flag(False, "", OWN, "allow tools that may write and have no reset")
    sandbox: str = flag("bubblewrap", "COMMAND", OWN, "where model-written code runs: a container's command, or none")
    vary: Annotated[list[str], BeforeValidator(as_axes)] = flag(
        [], "NAME=V1,V2", GRID, "run each value of a setting, of an agent's option or of `wording`; may be repeated"
    )
    seed: int = flag(0, "S", GRID, "decides which tasks are drawn and which calls get a fault")
    max_turns: int = flag(30, "N", GRID, "messages that a simulated user may send", ge=1)
    price_as: str | None = flag(None, "MODEL", MONEY, "show costs at another model's prices")


class GridSettings(Group):
    """They make sense only for many tasks, so `ask` does not take them."""

    limit: int | None = flag(
        None, "N", COMMON, "use a random sample of only N tasks, or N recorded conversations", ge=1
    )
    skip_tasks: Texts = flag(
        [], "ID", GRID, "leave out the task with this id, after --limit has drawn; may be repeated"
    )
    pilot: int | None = flag(None, "N", COMMON, "run only N tasks, and forecast the cost of the rest from them", ge=2)
    sweep: str | None = flag(None, "KIND", GRID, "run this fault at rates from 0 to 1, in tenths")
    repeats: int = flag(
        1,
        "K",
        GRID,
        "how many times each agent tries each task under each fault; with --gate, the most on average",
        ge=1,
    )
    until_decided: Names | None = flag(None, "A,B", GRID, "stop once one of these two is shown to be more accurate")
    race: bool = flag(False, "", GRID, "drop each agent once it is shown to be worse than another by over --margin")
    gate: Text | None = flag(
        None, "BASE", GRID, "run that run's tasks, adding repeats until each limit is shown to hold or to be broken"
    )
    max_drop: float | None = flag(None, "POINTS", GRID, "for the gate, the most that accuracy may fall", ge=0)
    max_cost_rise: float | None = flag(None, "PERCENT", GRID, "for the gate, the most that cost may rise", ge=0)
    max_latency_rise: float | None = flag(
        None, "PERCENT", GRID, "for the gate, the most that mean latency may rise", ge=0
    )
    dry_run: bool = flag(False, "", MONEY, "forecast calls, tokens and dollars, with no model call")
    reuse: Text | None = flag(
        None, "DIR", MONEY, "take identical calls from an earlier run; with no --tasks or --model, its settings too"
    )
    keep_going: bool = flag(False, "", MONEY, "go on even if the first episodes all fail for one reason")
    ray: str | None = flag(None, "ADDRESS", MONEY, "run the episodes on a Ray cluster; `local` starts one here")


class VerdictSettings(Group):
    """They change no episode, so `report` can change them afterwards."""

    current: str | None = flag(
        None, "AGENT", COMMON, "the agent that you run now, to keep or to switch from (default: the only external one)"
    )
    margin: float | None = flag(None, "POINTS", VERDICT, "the accuracy that you would give up to save money", ge=0)
    min_score: float | None = flag(
        None, "PERCENT", VERDICT, "recommend the cheapest agent that is shown to reach this", ge=0, le=100
    )
    max_latency: float | None = flag(
        None, "S", VERDICT, "recommend only an agent that answers 95 tasks in 100 within this time", ge=0
    )
    max_cost: float | None = flag(
        None, "DOLLARS", VERDICT, "recommend only an agent that costs no more for 1,000 questions, with no cache", ge=0
    )
    max_harm: float | None = flag(
        None,
        "PERCENT",
        VERDICT,
        "recommend or pass only an agent that did harm in no more of its episodes, under any fault",
        ge=0,
        le=100,
    )
    cache_hit_rate: float | None = flag(
        None,
        "RATE",
        VERDICT,
        "the share of cacheable input that is read from the prompt cache, from 0 to 1 (default: as in the run)",
        ge=0,
        le=1,
    )
    by: str | None = flag(None, "COLUMN", VERDICT, "also show the results for each value of a column of the tasks")
    details: bool = flag(False, "", VERDICT, "print every table and note, and not only the conclusion and one table")
    report: bool = flag(True, "", VERDICT, "write report.html, summary.md and the charts")


class Settings(VerdictSettings, GridSettings, EpisodeSettings, AgentSettings, SubjectSettings):
    """The flags of `planfirst compare`."""


def read_settings(given: Mapping[str, Any]) -> Settings:
    return Settings.read(given)
