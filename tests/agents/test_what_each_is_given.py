"""Our own prompts and examples must not decide a comparison."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from planfirst.models.providers import PROVIDERS
from planfirst.prompts import WORDINGS, Prompts
from planfirst.runtime.examples import read_examples, with_full_answer
from planfirst.solvers.evidence import evidence_shown_for
from tests.conftest import ROOT, notes, traces
from tests.scripted import by_role, calls, in_turn, last, role_of, text_of

CAPABLE = "deepseek/scripted"


@pytest.fixture(autouse=True)
def provider(monkeypatch, server):
    """A provider's name leads to the scripted server too."""
    monkeypatch.setitem(PROVIDERS, "deepseek", replace(PROVIDERS["deepseek"], base_url=server.url))
    monkeypatch.setenv("DEEPSEEK_API_KEY", "none")


def sent(server, role):
    return [body for body in server.requests if role_of(body) == role]


def example_tokens(run):
    return run.episodes().groupby("model")["example_tokens"].min().to_dict()


def test_with_no_examples_tool_calling_sends_the_messages_and_the_tools_alone(compare, server, shop):
    compare(in_turn(calls(("get_order", {"id": "O1"})), "1802"), agents="tool-calling", tools=shop.tools, model=CAPABLE)
    body = server.requests[-1]
    assert [message["role"] for message in body["messages"]] == ["user", "assistant", "tool"]
    assert text_of(body["messages"][0]) == "When was Velm founded?"
    assert last(body) == '{"id": "O1", "status": "delivered", "total": 20, "items": ["pen"]}'
    offered = {tool["function"]["name"]: tool["function"]["description"] for tool in body["tools"]}
    assert offered == {tool.__name__: tool.__doc__ for tool in shop.tools}


def test_so_it_does_in_a_conversation(compare, server, shop):
    tasks = [{"turns": ["Hello.", "Is O1 here?"], "answer": "yes"}]
    compare(in_turn("Hi!", "Yes."), tasks=tasks, agents="tool-calling", tools=shop.tools, model=CAPABLE)
    assert list(map(text_of, server.requests[-1]["messages"])) == ["Hello.", "Hi!", "Is O1 here?"]


@pytest.mark.parametrize("given", [{"scorer": "em"}, {"answers": "short"}])
def test_it_is_asked_for_the_answer_alone_where_a_sentence_would_be_wrong(compare, server, given):
    compare(agents="tool-calling", model=CAPABLE, **given)
    assert "in as few words" in text_of(server.requests[0]["messages"][0])


def test_only_a_model_that_may_be_small_gets_our_examples(compare, shop, capsys):
    run = compare(agents="react,rewoo,tool-calling,code-plan", tools=shop.tools, model=[CAPABLE, "scripted"])
    assert example_tokens(run)[CAPABLE] == 0 < example_tokens(run)["scripted"]
    assert not run.episodes().query("model == @CAPABLE")["example_tokens"].any()
    said = capsys.readouterr().err
    assert f"left out for {CAPABLE}; --shots 2" in said and "shown to scripted; --shots 0" in said
    assert f"were not shown to {CAPABLE}" in notes(run)


def test_a_role_gets_them_by_its_own_model(compare, server, shop):
    script = by_role(planner="#E1 = get_order[O1]", solver="x")
    compare(script, agents="rewoo:planner=scripted", tools=shop.tools, model=CAPABLE)
    assert len(sent(server, "planner")[0]["messages"]) > 2 == len(sent(server, "solver")[0]["messages"])


@pytest.mark.parametrize("given", [{"shots": 1}, {"examples": "examples.toml"}, {"tasks": "atlas", "limit": 1}])
def test_examples_that_are_asked_for_or_are_a_suites_are_shown_to_any_model(compare, shop, given):
    Path("examples.toml").write_text('[[examples]]\nquestion = "Two?"\nanswer = "2"\nsteps = []')
    assert example_tokens(compare(agents="rewoo", tools=shop.tools, model=CAPABLE, **given))[CAPABLE] > 0


def test_what_is_shipped_or_exported_is_as_lean(compare, ship, cli, server, shop):
    run = compare(agents="react", tools=shop.tools, model=CAPABLE)
    assert "example_book" not in cli("export", run.folder, "--agent", "react").out
    server.reset()
    ship("react", in_turn("Action: Finish[x]"), tools=shop.tools, model=CAPABLE).run_sync("Why?")
    assert len(server.requests[0]["messages"]) == 2


def test_the_verdict_gives_the_ratio_without_the_examples_as_a_run_without_them_measures_it(compare, shop):
    def script(body):
        loop = "Action: Finish[x]" if last(body).startswith("Observation") else "Action: get_order[O1]"
        return {"planner": "#E1 = get_order[O1]", "solver": "x", "react": loop}[role_of(body)]

    def ratio(sentence, **given):
        return float(re.search(sentence, compare(script, agents="react,rewoo", tools=shop.tools, **given).verdict())[1])

    foretold = ratio(r"Leaving out the worked examples, react uses ([\d.]+)")
    assert foretold == pytest.approx(ratio(r"react uses ([\d.]+)", shots=0), rel=0.2)
    assert "worked examples" not in compare(script, agents="react,rewoo", tools=shop.tools, shots=0).verdict()


def test_a_record_that_several_tools_give_is_written_once(compare, server, shop):
    order = shop.tools[1].__annotations__["return"]

    def list_orders() -> list[order]:
        return []

    compare(agents="code-plan", tools=[*shop.tools, list_orders])
    system = text_of(server.requests[0]["messages"][0])
    assert system.count('"status"') == 1 and 'Returns Order {"id"' in system and "Returns [Order, ...]" in system


def test_the_worker_is_described_as_seeing_nothing_else(compare, server):
    Path("rules.txt").write_text("Never apologise.")
    compare(by_role(script="print(LLM('Word it.'))", worker="x"), agents="code-plan", instructions="rules.txt")
    assert "It sees only that text, and none of your instructions" in text_of(sent(server, "script")[0]["messages"][0])
    assert "Never" not in str(sent(server, "worker"))


@pytest.mark.parametrize("wording", WORDINGS)
def test_our_prompt_does_not_ask_for_calls_together_beside_a_users_policy(wording):
    def system(instructions):
        return Prompts(wording=wording).render("functions.system", instructions=instructions, examples=[1])

    assert re.search("same turn|one turn|at once", system(""))
    assert not re.search("same turn|one turn|at once", system("One tool call at a time."))


@pytest.mark.parametrize(
    "file", [*ROOT.glob("runtime/worked/*"), *ROOT.glob("tasks/suites/worked/*")], ids=lambda f: f.stem
)
@pytest.mark.parametrize("notation", ["paper", "python"])
def test_every_figure_in_an_examples_answer_is_in_its_evidence(file, notation):
    for short in read_examples(file):
        shown = " ".join(
            [short.question, *(f"{item.input} {item.text}" for item in evidence_shown_for(short, notation))]
        )
        for example in (short, with_full_answer(short)):
            figures = set(re.findall(r"\d+(?:\.\d*[1-9])?", example.answer.replace(",", "")))
            assert all(figure in shown.replace(",", "") for figure in figures), example.answer


def test_the_solver_is_told_of_a_step_that_was_dropped(compare, server, shop):
    compare(by_role(planner="#E1 = get_order[O1]\n#E2 = get_order[#E7]", solver="x"), agents="rewoo", tools=shop.tools)
    assert "get_order[#E7]\nResult: Not run" in last(sent(server, "solver")[0])


def test_hotpotqa_shows_the_papers_six_examples_if_asked(compare, server):
    row = '[{"_id": "a", "question": "Who?", "answer": "x", "type": "bridge", "context": [["T", ["S."]]]}]'
    Path("dev.json").write_text(row)
    for shots, shown in ((None, 4), (6, 6)):
        compare(
            by_role(planner="#E1 = Search[T]", solver="x"), tasks="hotpotqa:path=dev.json", agents="rewoo", shots=shots
        )
        assert len(sent(server, "planner")[-1]["messages"]) == 2 + 2 * shown


REFUNDS = '```python\nif get_order("O1")["status"] == "delivered":\n    refund("O1")\n    print("refunded")\n```'


@pytest.mark.parametrize(
    ("agent", "answers", "expected"),
    [
        ("code-plan", "short", "refunded"),
        ("code-plan:solver=true", "short", "It is done."),
        ("code-plan", "full", "It is done."),
        ("code-plan:solver=false", "full", "refunded"),
    ],
)
def test_a_solver_words_the_reply_to_a_script(play, shop, agent, answers, expected):
    assert (
        play(agent, by_role(script=REFUNDS, solver="It is done."), tools=shop.tools, answers=answers).answer == expected
    )


def test_it_is_shown_the_writes_and_any_failure(compare, server, shop):
    script = by_role(script='```python\nrefund("O1")\nget_order("O9")\n```', solver="Half done.")
    (trace,) = traces(compare(script, agents="code-plan:solver=true", tools=shop.tools))
    evidence = last(sent(server, "solver")[0])
    assert "Error: KeyError" in evidence and "Refunded O1." in evidence
    assert (trace.answer, shop.writes) == ("Half done.", ["O1"])


def test_the_solver_is_told_that_a_conditional_write_was_not_made(compare, server, shop):
    plan = '#E1 = get_order("O2")\n#E2 = refund("O2") if #E1.status == "delivered" else None'
    compare(by_role(planner=plan, solver="x"), agents="rewoo", tools=shop.tools)
    assert "Result: null (No call to refund was made.)" in last(sent(server, "solver")[0])


def test_with_no_examples_the_question_is_not_asked_again_after_a_write(compare, server, shop):
    compare(in_turn("Action: refund[O1]", "Action: Finish[x]"), agents="react", tools=shop.tools, model=CAPABLE)
    assert last(server.requests[-1]) == "Observation: Refunded O1."
