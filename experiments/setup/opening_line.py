"""One line on how a user's tasks and tools were understood, for them to check before anything is spent."""

from collections import Counter, defaultdict

from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.setup.replaying import Recordings
from planfirst.spec import split_spec
from planfirst.task_input import is_capable
from planfirst.tasks.scoring import Scoring
from planfirst.tasks.suite import Task
from planfirst.tasks.tool_rules import has_tool_rules
from planfirst.util.text import plural


def opening_line(experiment: Experiment) -> str:
    """Empty if nothing had to be inferred."""
    recordings = experiment.recordings
    line = _how_traces_were_read(experiment, recordings) if recordings else _how_tasks_were_read(experiment)
    if readers := [tool.name for tool in experiment.tools if tool.is_undeclared and not tool.may_write]:
        line += f" Taken to only read, by name: {', '.join(readers)}."
    return f"{line} {_say_who_gets_examples(experiment)}".strip()


def _say_who_gets_examples(experiment: Experiment) -> str:
    definitions = [agent.definition for agent in experiment.agents.values() if agent.config.is_built_in]
    if not any(definition.examples and definition.examples_are_optional for definition in definitions):
        return ""
    sentences = []
    if capable := [model for model in experiment.settings.model if is_capable(model)]:
        sentences.append(f"Our worked examples are left out for {', '.join(capable)}; --shots 2 shows them.")
    if others := [model for model in experiment.settings.model if not is_capable(model)]:
        sentences.append(f"Our worked examples are shown to {', '.join(others)}; --shots 0 leaves them out.")
    return " ".join(sentences)


def _how_traces_were_read(experiment: Experiment, recordings: Recordings) -> str:
    tasks = experiment.suite.tasks
    conversations = plural(len({task.conversation for task in tasks}), "conversation")
    sentences = [f"Read {plural(len(tasks), 'turn')} of {conversations}."]
    if recordings.skipped:
        sentences.append(f"Skipped {'; '.join(recordings.skipped)}.")
    if writers := [tool.name for tool in recordings.tools if tool.may_write]:
        sentences.append(f"Captured as writes, unless --read-only names them: {', '.join(writers)}.")
    if recordings.undefined_tools:
        sentences.append(f"No definition was recorded for {', '.join(recordings.undefined_tools)}.")
    if recordings.undeclared_tools:
        sentences.append(f"To answer misses with {', '.join(recordings.undeclared_tools)}, add them to --read-only.")
    if recordings.live_tools:
        sentences.append(f"Misses are answered live by {', '.join(recordings.live_tools)}.")
    else:
        sentences.append("No tool will run.")
    return " ".join(sentences)


def _how_tasks_were_read(experiment: Experiment) -> str:
    """Empty unless they came from a file of the user's."""
    suite, spec = experiment.suite, experiment.settings.tasks
    if not (suite.columns_read and isinstance(spec, str)):
        return ""
    by_role = defaultdict(list)
    for column, role in suite.columns_read.items():
        by_role["a simulated user" if role == "user" else role.replace("_", " ")].append(repr(column))
    columns = ", ".join(f"{role} from {' + '.join(names)}" for role, names in by_role.items())
    ways = Counter(way for task in suite.tasks for way in _ways_of_scoring(task, experiment.scoring))
    scorers = ", ".join(way if count == len(suite.tasks) else f"{way} ({count:,})" for way, count in ways.items())
    scored = f"scored by {scorers}" if ways else "not scored"
    return f"Read {plural(len(suite.tasks), 'task')} from {split_spec(spec)[0]}: {columns}; {scored}."


def _ways_of_scoring(task: Task, scoring: Scoring) -> list[str]:
    ways = {
        scoring.scorer_for(task).name: scoring.can_score_answer(task),
        "assertions": bool(task.assertions),
        "declining": task.is_unanswerable,
        "tool rules": has_tool_rules(task),
        "the end state": task.expected_state is not None,
    }
    return [way for way, applies in ways.items() if applies]
