"""What to type next: the command that would settle an open decision, or the code that ships a choice."""

import json
import math
import shlex
from pathlib import Path

from planfirst.experiments.analysis.borderline import BORDERLINE_REASONS
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.rule import Decision
from planfirst.experiments.analysis.statistics import FEWEST_TASKS
from planfirst.experiments.storage.manifest import GIVEN_IN_PYTHON, RunManifest
from planfirst.experiments.storage.records import Arm
from planfirst.models.providers import is_embedded
from planfirst.spec import split_spec
from planfirst.util.values import LARGEST_VALUE

_GENERATED = ("atlas", "support")  # suites that have any number of tasks
_SPARE = 1.5  # times the forecast, since a call reserves more than it will cost


def settling_command(results: Results, decision: Decision, folder: Path) -> str:
    """Empty if the decision is made, or if no one command would do."""
    manifest, run = results.manifest, _as_typed(folder)
    anew = ["compare", "--reuse", run, "--out", f"{run}-new"]
    match decision.reason:
        case "unfinished" | "lost" | "nothing_finished":
            words = ["compare", "--out", run, *_budget_for(results, results.episodes_planned)]
        case reason if reason in BORDERLINE_REASONS and _has_judge_left_borderline_scores(results):
            words = ["export", run, "--borderline", "-o", "marks.xlsx"]
        case reason if reason in ("unjudged", "unclear_claims", *BORDERLINE_REASONS):
            words = ["rescore", run, "--judge", manifest.settings.get("judge") or manifest.grid.models[0]]
        case _ if decision.action == "mark" and decision.favourite:
            sheet = ["--agent", decision.favourite.agent, "--sample", str(decision.data["marks"]), "-o", "marks.xlsx"]
            words = ["export", run, "--disagreements", *sheet]
        case "cut_off":
            higher = 2048 if all(map(is_embedded, manifest.grid.models)) else 64_000  # than the default
            words = [*anew, "--max-tokens", str(8 * (manifest.settings["max_tokens"] or 0) or higher)]
        case "results_cut":
            words = [*anew, "--observation-limit", str(LARGEST_VALUE)]
        case "refused":
            words = ["show", run, results.episodes.loc[results.episodes["status"] == "refused", "task_id"].iloc[0]]
        case _ if decision.action == "run_more_tasks":
            needed = decision.data.get("needed", max(FEWEST_TASKS, 2 * len(results.tasks)))
            limit = (
                ["--limit", str(needed + _count_skipped(results))]
                if _can_draw_more(results) or manifest.settings["limit"]
                else []
            )
            words = [
                "compare",
                "--out",
                run,
                *limit,
                *_budget_for(results, len(results.episodes) * needed // len(set(results.conversation_of.values()))),
            ]
        case _:
            return ""
    return shlex.join(["planfirst", *words])


def rescoring_command(folder: Path) -> str:
    """The page adds the name of the file that it has saved."""
    return shlex.join(["planfirst", "rescore", _as_typed(folder), "--labels"])


def needs_new_tasks(results: Results) -> bool:
    """Whether the user must add some. After an early stop, some of the run's own are still to be played."""
    return results.episodes["task_id"].nunique() == len(results.tasks) and not _can_draw_more(results)


def _can_draw_more(results: Results) -> bool:
    manifest = results.manifest
    if manifest.recorded:
        return len(set(results.conversation_of.values())) < manifest.recorded.conversations
    if limit := manifest.settings["limit"]:
        return bool(len(results.tasks) + _count_skipped(results) >= limit)
    return split_spec(manifest.tasks_spec or "")[0] in _GENERATED


def _has_judge_left_borderline_scores(results: Results) -> bool:
    """To ask it again would give the same replies, so a person must mark them."""
    episodes = results.episodes
    return bool(episodes.loc[episodes["borderline"], "judge_tokens"].any())


def _count_skipped(results: Results) -> int:
    """--limit counts them too."""
    return len(results.manifest.settings.get("skip_tasks") or ())


def _budget_for(results: Results, episodes: int) -> list[str]:
    """A budget is for the whole run, so the one that stopped it would stop it again."""
    budget, spent = results.manifest.settings.get("budget"), results.spending.dollars or 0
    needed = _SPARE * spent * episodes / max(1, len(results.episodes))
    if not budget or (spent < budget / 2 and 0 < needed <= budget):
        return []
    needed = max(needed, 2 * budget)
    unit = 10.0 ** (math.floor(math.log10(needed)) - 1)
    return ["--budget", f"{math.ceil(needed / unit) * unit:g}"]


def shipping_code(manifest: RunManifest, arm: Arm | None, folder: Path) -> str:
    """Empty if no agent is chosen, or if that is a user's own."""
    if arm is None or manifest.is_own_agent(arm.agent):
        return ""
    arguments, maker = [_quoted(arm.agent)], f"load({_quoted(_as_typed(folder))}).agent"
    if len(manifest.grid.models) > 1:
        arguments.append(f"model={_quoted(arm.model)}")
    if manifest.tasks_bring_tools or GIVEN_IN_PYTHON in manifest.settings["tools"]:
        arguments.append("tools=your_tools")
    return f"import planfirst\nagent = planfirst.{maker}({', '.join(arguments)})\nprint(agent.run_sync(question).text)"


def _as_typed(folder: Path) -> str:
    """A report is forwarded, so it does not show more of the path than it must."""
    here = Path.cwd()
    return str(folder.relative_to(here) if folder.is_relative_to(here) else folder)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
