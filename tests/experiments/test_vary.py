"""`--vary`: a setting as an axis of the grid."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

import planfirst
from planfirst.prompts import Prompts
from tests.conftest import many_tasks, traces, write_tasks
from tests.scripted import atlas_reader, by_role, completion, last, role_of, text_of, tokens

ATLAS = {"tasks": "atlas:kinds=chain", "limit": 3}


@pytest.fixture
def reader():
    return atlas_reader(kinds=("chain",))


def sent_by(server):
    requests = sorted(json.dumps(body, sort_keys=True) for body in server.requests)
    server.reset()
    return requests


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("shots", [0, 2]),
        ("observation_limit", [40, 2000]),
        ("distractor_tools", [0, 3]),
        ("max_steps", [1, 5]),
        ("temperature", [0, 0.7]),
        ("reasoning_effort", ["low", "high"]),
        ("instructions", ["a.txt", "b.txt"]),
        ("prompts", ["a.toml", "b.toml"]),
    ],
)
def test_each_value_sends_what_a_run_of_its_own_would(compare, server, reader, name, values):
    for letter in "ab":
        Path(f"{letter}.txt").write_text(f"Rule {letter}.")
        Path(f"{letter}.toml").write_text(f'[react]\nreminder = "Note {letter}. Question: {{{{ question }}}}"')
    apart, used = [], []
    for value in values:
        used.append(compare(reader, agents="react", **ATLAS, **{name: value}).summary()["tokens"][0])
        apart += sent_by(server)
    run = compare(reader, agents="react", vary={name: values}, **ATLAS)
    assert set(sent_by(server)) == set(apart)
    assert run.summary()[["agent", name, "tokens"]].to_numpy().tolist() == [
        ["react", value, each] for value, each in zip(values, used, strict=True)
    ]


def test_calls_that_are_the_same_are_sent_once(compare, server, reader):
    compare(reader, agents="rewoo", vary="observation-limit=40,2000", **ATLAS)
    assert [role_of(body) for body in server.requests].count("planner") == 3


def test_retries_and_an_agents_own_option_are_varied_together(compare, reader):
    vary = ["tool-retries=0,2", "final_guess=true,false"]
    rows = compare(reader, agents="react,rewoo", vary=vary, faults="error", **ATLAS).summary()
    assert list(rows["agent"]) == ["react"] * 4 + ["rewoo"] * 2
    assert list(rows["final_guess"].isna()) == [False] * 4 + [True] * 2
    assert rows["tool_calls"][2] == 3 * rows["tool_calls"][0]


def test_it_resumes_takes_more_values_and_refuses_another_axis(compare, cli, server, reader):
    compare(reader, agents="react", vary="shots=0,1", out="run", **ATLAS)
    server.reset()
    assert (cli("compare", "--out", "run").code, server.requests) == (0, [])
    assert cli("compare", "--out", "run", "--vary", "shots=2").code == 0
    assert list(planfirst.load("run").summary()["shots"]) == [0, 1, 2]
    refused = cli("compare", "--out", "run", "--vary", "max-steps=2,3")
    assert refused.code == 2 and "--vary" in refused.err


def test_a_varied_file_may_not_change_on_resume(compare):
    Path("a.txt").write_text("One.")
    given = {"agents": "direct", "vary": "instructions=default,a.txt", "out": "run"}
    compare(**given)
    Path("a.txt").write_text("Two.")
    with pytest.raises(planfirst.InputError, match=r"prompts of direct:instructions=a\.txt has changed"):
        compare(**given)


def test_a_variant_is_shipped_as_it_was_measured(compare, server):
    run = compare(agents="cot", vary=["temperature=0,0.5", "wording=2"])
    (measured,) = (body for body in server.requests if body["temperature"] == 0.5)
    with run.agent("cot:temperature=0.5:wording=2") as agent:
        agent.run_sync("When was Velm founded?")
    assert server.requests[-1] == measured


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"vary": "shots"}, "not NAME=V1,V2"),
        ({"vary": "shot=1,2"}, "shots"),
        ({"vary": "shots=1,many"}, "shots"),
        ({"vary": "model=a,b"}, "Give its values to --model"),
        ({"vary": "wording=1,4"}, "no wording 4"),
        ({"vary": "instructions=missing.txt"}, "missing.txt"),
        ({"vary": "keep_last=1,2", "agents": "react:keep_last=3"}, "Remove one"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(compare, server, given, message):
    with pytest.raises(planfirst.InputError, match=message):
        compare(**given)
    assert not server.requests


def test_the_report_plots_it_and_the_export_has_its_column(compare, cli, reader):
    run = compare(reader, agents="react,rewoo", vary="shots=0,1,2", price="1,2", report=True, **ATLAS)
    charts = {path.stem for path in (run.folder / "charts").iterdir()}
    assert {f"{measure}-against-shots" for measure in ("accuracy", "tokens", "dollars")} <= charts
    cli("export", run.folder, "-o", "rows.csv")
    assert set(pd.read_csv("rows.csv")["shots"]) == {0, 1, 2}


def test_tables_for_a_paper_keep_text_as_text(compare, cli):
    run = compare(agents="direct,react:final_guess=false", tasks=many_tasks(3), price="1,2")
    latex = cli("export", run.folder, "--table", "summary", "--format", "latex").out
    assert r"react:final\_guess=false & 0\%" in latex and not re.search(r"(?<!\\)[$_]", latex.replace("$-$", ""))
    markdown = cli("export", run.folder, "--table", "differences").out
    assert "| direct | react:final_guess=false | 0 (" in markdown
    assert "Add --table" in cli("export", run.folder, "--format", "latex").err


def test_one_table_holds_several_runs_with_exact_match_f1_and_steps(compare, cli):
    def react(body):
        return "Action: Finish[Ada]" if "Observation: y" in last(body) else "Action: LLM[x]"

    tasks = write_tasks(("Who?", "Ada Brandt"), ("Where?", "Ada"))
    first = compare(by_role(react=react, worker="y"), agents="react", tasks=tasks, out="a")
    compare(lambda body: "Nobody", agents="direct", tasks=tasks, out="b", price="1,2")
    rows = [line.strip("| ").split(" | ") for line in cli("export", "a", "b", "--table", "summary").out.splitlines()]
    headings, react, direct = (next(row for row in rows if row[0] == name) for name in ("agent", "react", "direct"))
    wanted = [headings.index(name) for name in ("exact match", "F1", "steps")]
    assert [[row[place] for place in wanted] for row in (react, direct)] == [["50%", "83%", "2.0"], ["0%", "0%", "1.0"]]
    assert (react[-1], "$" in direct[-1], first.summary()["f1"][0]) == ("–", True, pytest.approx(5 / 6))
    cli("export", "a", "b", "--table", "summary", "-o", "both.csv")
    assert pd.read_csv("both.csv")[["run", "agent"]].to_numpy().tolist() == [["a", "react"], ["b", "direct"]]
    assert "Add --table summary" in cli("export", "a", "b").err


@pytest.mark.parametrize("agent", ["direct", "react", "rewoo", "tool-calling", "code-plan", "codeact"])
def test_each_wording_is_new_and_still_gives_the_tools_and_the_rules(compare, server, shop, agent):
    Path("rules.txt").write_text("Be kind.")
    compare(agents=agent, vary="wording=1,2,3", tools=shop.tools, instructions="rules.txt", concurrency=1)
    systems = {text_of(body["messages"][0]): body for body in server.requests if role_of(body) != "solver"}
    assert len(systems) == 3
    for system, body in systems.items():
        assert "Be kind." in system and (agent == "direct" or "Gets an order." in json.dumps(body))


def test_a_users_prompt_wins_over_every_wording():
    assert Prompts({"react.system": "Mine."}, wording=2).render("react.system") == "Mine."


def test_wordings_show_the_examples_in_other_orders(compare, reader):
    run = compare(reader, agents="rewoo", vary="wording=1,2,3", **ATLAS | {"limit": 1})
    shown = [tuple(message.text for message in trace.model_calls[0].messages[1:]) for trace in traces(run)]
    assert len(set(shown)) == 3 and len(set(map(frozenset, shown))) == 1


def test_the_verdict_says_when_a_lead_rests_on_the_wording(compare):
    def direct(body):
        return "y" if text_of(body["messages"][0]).startswith("Task:") else "x"

    script = by_role(direct=direct, react=lambda body: f"Action: Finish[{'x' if '1?' in last(body) else 'y'}]")
    verdict = compare(script, agents="direct,react", vary="wording=1,2,3", tasks=many_tasks(20)).verdict()
    assert "does not hold under every wording: under wording 1, direct leads; under wording 2, no clear" in verdict
    assert "moves direct by 100 points (0% to 100%), and the mean gap between direct and react is 57" in verdict


def test_a_wording_that_changed_nothing_is_not_said_to_be_tested(compare):
    verdict = compare(agents="cot", vary="wording=1,2,3", tasks=many_tasks(3)).verdict()
    assert "not tested for cot" in verdict and "does not move" not in verdict


def test_variants_of_one_model_share_its_cache_hit_rate(compare):
    def script(body):
        details = {"cached_tokens": 3000 if body["temperature"] else 0}
        return completion("x", usage=tokens(3100, 10, prompt_tokens_details=details))

    Path("rules.txt").write_text("Be kind. " * 1000)
    given = {"tasks": many_tasks(40), "instructions": "rules.txt", "price": "1,1,0.1"}
    costs = compare(script, agents="direct", vary="temperature=0,1", **given).summary()["usd_per_1000_expected"]
    assert costs[0] == costs[1]


def test_the_verdict_gives_each_settings_effect_and_sets_no_variant_against_its_twin(compare):
    Path("a.txt").write_text("Be wrong.")
    vary = ["instructions=default,a.txt", "max-steps=2,3"]
    run = compare(
        lambda body: "y" if "Be wrong" in str(body) else "x", agents="direct", vary=vary, tasks=many_tasks(20)
    )
    verdict = run.verdict()
    assert "direct:instructions=default:max_steps=2 (100%) is the most accurate" in verdict
    assert "Varying instructions takes direct:max_steps=2 from 0% at a.txt to 100% at default" in verdict
    assert "Varying max_steps makes no clear difference to accuracy, and does not change the tokens." in verdict


def test_no_wording_says_that_a_model_with_no_price_costs_least(compare):
    def script(body):
        return completion("x", usage=tokens(100 if body["model"] == "other" else 900, 10))

    given = {"model": "priced,other", "price": "priced=1,1", "tasks": many_tasks(3)}
    verdict = compare(script, agents="direct", vary="wording=1,2", **given).verdict()
    assert "cannot be compared without a price" in verdict and "costs least" not in verdict
