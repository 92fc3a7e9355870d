"""A long result is stored once, comes back whole, and is read as a short one would be."""

import json
from pathlib import Path
from random import Random

import pytest

import planfirst
from planfirst.experiments.analysis import excerpts
from planfirst.experiments.analysis.excerpts import has_phrase, has_term, has_word, read_passage, word_set
from tests.conftest import traces
from tests.scripted import by_role, calls, in_turn

LINES = [f'line {number}: "Zürich" \\ {number * 7919}' for number in range(6000)]
RESULTS = {
    "text": "\n".join(LINES),
    "records": [{"note": line} for line in LINES],
    "compact json": json.dumps(LINES, separators=(",", ":")),
}


@pytest.mark.parametrize("read_only", [True, False])
@pytest.mark.parametrize("limit", [30_000, 1_000_000])
@pytest.mark.parametrize("kind", RESULTS)
def test_it_is_stored_once_and_every_prompt_reads_back_as_it_was_sent(compare, server, kind, limit, read_only):
    @planfirst.tool(read_only=read_only)
    def get_all() -> object:
        return RESULTS[kind]

    script = by_role(
        react=in_turn("Action: get_all[]", "Action: Finish[x]"),
        functions=in_turn(calls(("get_all", {})), "x"),
        planner="#E1 = get_all()",
        solver="x",
    )
    given = {"agents": "react,tool-calling,rewoo", "observation_limit": limit, "read_only": None, "shots": 0}
    run = compare(script, tools=[get_all], **given)
    stored = Path(run.folder, "run.sqlite").read_bytes()
    assert [stored.count(mark) for mark in (b"line 0:", b"line 300:")] == [1, 1]
    read_back = {call.messages[-1].text for trace in traces(run) for call in trace.model_calls}
    assert read_back == {body["messages"][-1]["content"] for body in server.requests}
    (planned,) = (call for trace in traces(run) for call in trace.tool_calls if call.step)
    assert planned.data == (LINES if kind == "compact json" else RESULTS[kind])


def test_results_that_start_alike_stay_apart(compare):
    @planfirst.tool(read_only=True)
    def get_page(end: str) -> str:
        return "x" * 25_000 + end

    async def agent(episode):
        texts = [(await episode.call("get_page", end)).text for end in ("a", "ab", "b", "")]
        return (await episode.ask(" | ".join(texts))).text

    (trace,) = traces(compare(lambda body: "x", agents=[agent], tools=[get_page]))
    assert [call.text[25_000:] for call in trace.tool_calls] == ["a", "ab", "b", ""]
    assert trace.model_calls[0].messages[-1].text.replace("x" * 25_000, "x") == "xa | xab | xb | x"


FACTS = """1,234|1234|142|42|4.2|0.42|$82.50|82.5|1.2 million|1200000|twelve|12|forty-two|2 km|2000 m|1/2|0.5|-7|7
O'Brien|Zürich|zurich|cities|city|A-100|a100|W0042|3:30 pm|15:30|2024-05-04|May 4|4 May 2024|May 2024|2024|C++|U.S.
北京|New York|ann@shop.com|Straße|3.10|100|a dozen|35%""".replace("\n", "|").split("|")


def test_part_of_a_number_is_not_found_in_a_list_with_no_spaces():
    result = json.dumps(list(range(1000, 1600)), separators=(",", ":"))
    assert [has_word(result, number) for number in ("42", "1042")] == [False, True]


@pytest.mark.parametrize("seed", range(12))
def test_excerpts_find_what_a_reading_of_the_whole_finds(monkeypatch, seed):
    random = Random(seed)
    filler = ["parcel", "depot", "yorkshire", "newer", "capacity", "904217", "5.4242", "id_9a100b"]
    cells = [*random.choices(filler, k=200), *random.sample(FACTS, 10)]
    random.shuffle(cells)
    result = json.dumps([{"v": cell} for cell in cells], ensure_ascii=False) if seed % 2 else "; then ".join(cells)

    def find_all():
        return {
            fact: (
                {word for word in word_set(fact) if has_word(result, word)},
                has_phrase(result, fact),
                [has_term(result, term) for term in read_passage(fact).terms],
            )
            for fact in FACTS
        }

    assert len(result) > excerpts.LONGEST_READ_WHOLE
    in_excerpts = find_all()
    monkeypatch.setattr(excerpts, "LONGEST_READ_WHOLE", len(result))
    assert in_excerpts == find_all()
    assert 10 <= sum(found[1] for found in in_excerpts.values()) < 30
