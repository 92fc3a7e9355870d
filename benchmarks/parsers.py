"""Everything that reads a model's or a user's text, each as a function of that text."""

import asyncio
import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

from planfirst.arguments import read_arguments
from planfirst.errors import BadToolInput, EpisodeEnded, InputError
from planfirst.executors.python.rewriting import Rewriter
from planfirst.executors.styles.react_parsing import parse_action
from planfirst.experiments.analysis.support import answer_kind
from planfirst.experiments.audit.api import audit
from planfirst.experiments.setup.experiment_file import read_experiment
from planfirst.faults.falsify import Falsifier
from planfirst.faults.records import with_keys_renamed
from planfirst.language.abstention import stance_of
from planfirst.language.farewells import is_farewell
from planfirst.models.apis.chat_completions import ChatCompletion
from planfirst.models.failures import classify
from planfirst.planners.json_plans import parse_json_steps
from planfirst.planners.parsing import parse_steps
from planfirst.planners.plan import Plan
from planfirst.planners.scripts import scripts_in
from planfirst.references import MissingField, StepResult, resolve
from planfirst.scorers import judge
from planfirst.scorers.catalogue import read_scorer
from planfirst.scorers.judge import read_rubric
from planfirst.scorers.replies import best_standing
from planfirst.scorers.score import Score
from planfirst.scorers.scorer import Submission
from planfirst.solvers.answers import closing_answer
from planfirst.solvers.joiner import read_replan
from planfirst.solvers.review import read_confidence
from planfirst.task_input import Stub
from planfirst.tasks.agreement import tell_the_same
from planfirst.tasks.catalogue import load_suite
from planfirst.tasks.grading import Grade
from planfirst.tasks.suite import Draw, Task
from planfirst.tools.calculator import calculate, calculator
from planfirst.tools.corpus import index_words
from planfirst.tools.documents import documents
from planfirst.tools.languages import LANGUAGES
from planfirst.util.text import code_inside, json_inside, unquote

Parser = Callable[[str], object]

_TOOL = calculator()[0]
_QUESTION = "Who leads Velm?"


def _reasoning(text: str) -> object:
    completion = ChatCompletion()
    completion.add({"choices": [{"message": {"content": text}}]})
    return completion.split()


def _answer(text: str) -> None:
    call: Any = SimpleNamespace(text=text, reply=SimpleNamespace(finish="stop"))
    for is_full in (False, True):
        episode: Any = SimpleNamespace(question=_QUESTION, stub=None, full_answers=is_full)
        with suppress(EpisodeEnded):
            closing_answer(call, episode)


def _plan(parse: Callable[[str], Any]) -> Parser:
    def read(text: str) -> None:
        plan = Plan.of(parse(text), lambda name: _TOOL)
        for step in plan.steps.values():
            with suppress(MissingField):
                resolve(step.input, dict.fromkeys(step.references, StepResult.of_text('{"a": [1]}')))

    return read


def _refusing(parse: Parser) -> Parser:
    def read(text: str) -> None:
        with suppress(BadToolInput, InputError), warnings.catch_warnings(action="ignore"):
            parse(text)

    return read


def _code(language: str) -> Parser:
    stub = Stub(language, "f", "def f(x):" if language == "python" else "fn f() {")
    return lambda text: (LANGUAGES[language].program(stub, text, ""), LANGUAGES[language].assertions(text, "f"))


def _trace(answer: str, *results: str) -> Any:
    calls = [SimpleNamespace(id=1, text=result, outside=True, ok=True, data_json=None) for result in results]
    return SimpleNamespace(answer=answer, tool_calls=calls)


def _scorer(spec: str, *golds: str) -> Parser:
    score: Any = read_scorer(spec).score
    return lambda text: asyncio.run(
        score(Submission("1", _QUESTION, golds, None, {}, text, _trace(text, "Ada leads.")))
    )


def _file(name: str, read: Callable[[Path], object], form: Callable[[str], str] = str) -> Parser:
    def save_and_read(text: str) -> None:
        with TemporaryDirectory() as folder:
            path = Path(folder, name)
            path.write_text(form(text), errors="replace", newline="")
            read(path)

    return _refusing(save_and_read)


def _tasks(path: Path) -> object:
    return load_suite(str(path), Draw())


def _pages(path: Path) -> object:
    return list(documents(path).pages())


def _rows(text: str) -> list[str]:
    return [text[start : start + 100] for start in range(0, len(text), 100)]


def _cell(column: str) -> Parser:
    return _file("t.json", _tasks, lambda text: json.dumps({"question": "Who?", "answer": "A", column: text[:999_000]}))


def _audit(path: Path) -> object:
    found = audit(path)
    return found.json(), str(found)


def _chat(text: str) -> list[dict[str, Any]]:
    """A turn with the text in every place that is read, and two calls of which one needs the other."""
    messages: list[dict[str, Any]] = [{"role": "system", "content": text}, {"role": "user", "content": "Where?"}]
    for arguments in ("{}", text):
        call = {"id": "c", "function": {"name": "get", "arguments": arguments}}
        messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": text}]
    return [*messages, {"role": "assistant", "content": text}]


def _two_logged_calls(text: str) -> str:
    logs = ({"request": {"messages": _chat(each)[:-1]}, "response": each} for each in (text, f"{text} 10:00"))
    return "\n".join(json.dumps(log) for log in (*logs, {"messages": _chat(text)}))


def _spans_of_each_format(text: str) -> str:
    otel = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": text, "gen_ai.tool.definitions": text}
    mlflow = {"mlflow.spanType": "LLM", "mlflow.spanInputs": text, "mlflow.spanOutputs": text}
    spans = [
        {"span_id": "1", "attributes": otel},
        {"info": {}, "data": {"spans": [{"span_id": "2", "attributes": mlflow}]}},
        {"observations": [{"type": "GENERATION", "input": text, "output": text, "usageDetails": text}]},
        {"run_type": "llm", "inputs": text, "outputs": text, "extra": text},
    ]
    return "\n".join(map(json.dumps, spans))


def _chain_of_spans(text: str) -> str:
    """Each inside the one before it."""
    kinds = ("chat", "execute_tool", "")
    spans = (
        {"span_id": f"{n + 1}", "parent_id": f"{n}", "attributes": {"gen_ai.operation.name": kinds[n % 3], "a": row}}
        for n, row in enumerate(_rows(text))
    )
    return "\n".join(map(json.dumps, spans))


def _long_conversation(text: str) -> str:
    rounds = (_chat(row)[4:6] for row in _rows(text))
    return json.dumps({"messages": [*_chat("")[:2], *(message for round in rounds for message in round)]})


_CELLS = ("answer", "must call", "choices", "history", "turns", "user", "__expected")

REPLIES: dict[str, Parser] = {
    "reasoning": _reasoning,
    "react": lambda text: (parse_action(text), parse_action(text, full_answers=True)),
    "answer": _answer,
    "replan": read_replan,
    "confidence": read_confidence,
    "verdict": lambda text: (judge.read_verdict(text), judge.read_rubric_verdict(text, 1, verdict_counts=True)),
    "fences and quotes": lambda text: (code_inside(text), json_inside(text), unquote(text)),
    "python": _code("python"),
    "rust": _code("rust"),
    "scripts": lambda text: scripts_in(text, []),
    "farewells": lambda text: is_farewell(text, text),
    "server error": lambda text: classify(400, {"error": {"message": text}}, {}),
}
PLANS: dict[str, Parser] = {
    "plan": _plan(lambda text: parse_steps(text, [_TOOL])),
    "json plan": _plan(parse_json_steps),
}
EXPRESSIONS: dict[str, Parser] = {
    "arguments": _refusing(lambda text: read_arguments(_TOOL, text)),
    "script": lambda text: Rewriter([_TOOL]).rewrite(text),
    "calculator": _refusing(calculate),
}
SCORERS: dict[str, Parser] = {
    "auto": _scorer("auto", "Ada Brandt", "1.5 km", "2026-11-10", "O1, O2"),
    **{name: _scorer(name, "Ada Brandt") for name in ("exact", "em", "f1", "contains")},
    "numeric": _scorer("numeric", "1"),
    "choice": _scorer("choice", "A", "yes"),
    "stance": stance_of,
    "agreement": lambda text: tell_the_same(f"Well. {text}", text, _QUESTION, [text]),
    "later reply": lambda text: best_standing([Score(1.0, ""), Score(0.0, "")], ["1802", text], ["1802"], _QUESTION),
    "support": lambda text: answer_kind(Task("1", _QUESTION), _trace("Ada, in 1802", text), Grade()),
}
READERS: dict[str, Parser] = {
    "csv": _file("t.csv", _tasks, "question,answer\n{}".format),
    "jsonl": _file("t.jsonl", _tasks, lambda text: f'{{"question": {text}'),
    "jsonl rows": _file(
        "t.jsonl", _tasks, lambda text: "\n".join(json.dumps({"question": row}) for row in _rows(text))
    ),
    "yaml": _file("t.yaml", _tasks),
    "experiment": _file("t.toml", read_experiment),
    **{f"{column} cell": _cell(column) for column in _CELLS},
    "rubric": read_rubric,
    "text page": _file("page.md", _pages),
    "html page": _file("page.html", _pages),
    "index": index_words,
    "drift": with_keys_renamed,
    "falsify": lambda text: Falsifier("seed", text, "Velm")(text),
}
TRACES: dict[str, Parser] = {
    "trace file": _file("t", _audit),
    "message log": _file("t", _audit, _two_logged_calls),
    "span fields": _file("t", _audit, _spans_of_each_format),
    "nested spans": _file("t", _audit, _chain_of_spans),
    "long conversation": _file("t", _audit, _long_conversation),
}
PARSERS = REPLIES | PLANS | EXPRESSIONS | SCORERS | READERS | TRACES
