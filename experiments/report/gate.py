"""A gate's outcome, in words."""

from collections.abc import Sequence
from itertools import compress

from planfirst.experiments.analysis.between_runs import Paired, TwoRuns
from planfirst.experiments.analysis.checks import Check, Obstacle, lacking_critical_tasks
from planfirst.experiments.analysis.gate import Outcome
from planfirst.experiments.report.diff import pair_name, show_change, show_repeats
from planfirst.experiments.report.figures import in_points
from planfirst.experiments.report.words import condition
from planfirst.experiments.storage.manifest import Aspect
from planfirst.tasks.suite import Task
from planfirst.util.text import plural

_MOST_NAMED = 10
_HEADLINES: dict[Outcome, str] = {
    "holds": "Passed: every limit is shown to hold.",
    "broken": "Failed: a limit is broken.",
    "unknown": "Undecided: the data cannot tell whether the limits hold.",
}
_OBSTACLES: dict[Obstacle, str] = {
    "not measured": "{subject}: its {measure} was not measured in both runs.",
    "scored differently": "The runs were scored differently. Give both the same scorer with `planfirst rescore`.",
    "no price": "The models differ, so cost needs the price of each. Run both with --price, and no --price-as.",
    "unfinished": "{subject}: {unfinished} did not finish in one of the runs. Resume it first.",
    "unscored": "{subject}: episodes got no score in the new run where the base has one. Try `planfirst rescore`.",
    "tasks changed": "The new run lacks {lacking} of the base, so {measure} cannot be checked. "
    "`planfirst compare --gate` runs the base's tasks.",
    "unmarked": "{subject}: the replays leave its accuracy open. Mark both runs' disagreements, or replay more.",
    "replaced": "An agent, model or fault seems to have been replaced, and was not compared. Give both runs the same.",
    "harm unseen": "{subject}: too many episodes wrote, with nothing to tell whether they should have. "
    "Give their tasks an `expected state` or a `must call`.",
    "borderline": "{subject}: borderline scores could decide it. Give both runs a judge with `planfirst rescore`.",
    "prompts cut": "{subject}: the server seems to have cut prompts, and that could decide it. Raise its context "
    "length, and run again without --reuse.",
}


def gate_sentences(runs: TwoRuns, checks: Sequence[Check], outcome: Outcome) -> list[str]:
    """The headline, and a sentence for each check that decided it."""
    shown = [check for check in checks if check.finding.outcome == outcome != "holds"]
    sentences = [_HEADLINES[outcome], *dict.fromkeys(_word_check(runs, check) for check in shown)]
    if runs.lacking and any(check.measure == "accuracy" for check in checks):
        sentences.insert(1, f"Counted as lost, since only the base has them: {plural(len(runs.lacking), 'task')}.")
    if len({str(run.manifest.fingerprint.get(Aspect.TASK_CODE)) for run in (runs.base, runs.new)}) > 1:
        sentences.append("The environment's code has changed, and it also gives the scores. Review that by eye.")
    if outcome == "holds" and all(check.measure != "accuracy" for check in checks):
        sentences.append("Accuracy was not checked. --max-drop does that.")
    if unmatched := [name for gone, added in runs.unmatched.values() for name in (*gone, *added)]:
        sentences.append(f"Not compared, since only one run has them: {', '.join(unmatched)}.")
    if open_checks := [check for check in shown if outcome == "unknown" and not check.obstacle]:
        sentences.append(_what_would_tell(runs, open_checks[0]))
    if outcome == "holds" and any(check.finding.is_thin for check in checks):
        sentences[0] = "Passed: each limit is shown to hold, or its measure is the same on every task."
        sentences.append("That is on so few episodes that a rare change could be missed.")
    return sentences


def _word_check(runs: TwoRuns, check: Check) -> str:
    pair, measure, is_broken = check.pair, check.measure, check.finding.outcome == "broken"
    subject = f"{pair_name(runs, pair)}, {condition(pair.fault).lower()}"
    if check.obstacle:
        counts = {"unfinished": pair.unfinished, "lacking": len(pair.lacking)}
        tasks = {name: plural(count, "task") for name, count in counts.items()}
        return _OBSTACLES[check.obstacle].format(subject=subject, measure=measure, **tasks)
    if measure == "critical":
        return f"{subject}: {_word_critical(pair, is_broken=is_broken)}"
    figure = show_change(measure, check.finding.interval)
    if measure == "harm":
        return f"{subject}: it did harm in {figure} of its episodes, against a limit of {check.limit:g}%."
    if measure == "accuracy":
        found, limit = f"accuracy changed by {in_points(figure)}", f"{check.limit:g}"
    else:
        found, limit = f"{measure} changed by {figure}", f"{check.limit:g}%"
    if is_broken:
        return f"{subject}: {found}, which is clearly worse, and beyond the limit of {limit}."
    return f"{subject}: {found}, against a limit of {limit}."


def _word_critical(pair: Paired, *, is_broken: bool) -> str:
    if lacking := lacking_critical_tasks(pair):
        return f"the new run lacks {_name_tasks(lacking)}."
    if is_broken:
        wrong = list(compress(pair.new.tasks, pair.repeats.is_guarded_and_wrong))
        return f"it went from reliably right to wrong on {_name_tasks(wrong)}."
    doubtful = list(compress(pair.new.tasks, pair.repeats.is_guarded_and_in_doubt))
    if not doubtful:
        return "its critical tasks have too few repeats."
    return f"it is no longer mostly right on {_name_tasks(doubtful)}, which may be chance."


def _name_tasks(tasks: Sequence[Task]) -> str:
    ids = ", ".join(task.id for task in tasks[:_MOST_NAMED])
    return f"{plural(len(tasks), 'critical task')} ({ids}{', …' if len(tasks) > _MOST_NAMED else ''})"


def _what_would_tell(runs: TwoRuns, check: Check) -> str:
    base, new = check.pair.mean_repeats
    found = f"The base has {plural(round(base), 'repeat')} of a task, and the new run {show_repeats(new)}."
    if check.measure not in ("harm", "critical") and (base == 1 or new >= 1.5 * base):
        return f"{found} It is the base that needs more: extend it with --repeats {max(8, 2 * round(base))}."
    if runs.new.manifest.settings.get("gate"):
        return f"{found} More may tell: go on with a higher --repeats or --budget."
    return f"{found} `planfirst compare --gate` adds repeats until it can tell."
