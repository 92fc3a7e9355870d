import asyncio
import re

import pytest

from planfirst.errors import InputError
from planfirst.tasks.catalogue import load_suite
from planfirst.tasks.suite import Draw
from planfirst.tools.catalogue import ToolLoader
from planfirst.tools.corpus import Corpus

ALL_KINDS = "kinds=chain+comparison+wide+arithmetic+ambiguous"


@pytest.mark.parametrize(("hops", "width"), [(1, 1), (2, 3), (3, 2), (4, 8), (5, 5), (6, 4), (7, 12), (8, 16)])
def test_every_gold_chain_leads_through_the_real_tools_to_its_answer(hops, width):
    suite = load_suite(f"atlas:size=25:hops={hops}:width={width}:{ALL_KINDS}", Draw(3))
    tools = {tool.name: tool for tool in ToolLoader(Corpus(suite.corpus), None).load(suite.tools, [])}

    async def follow(task):
        known, seen = task.question, []
        for name, input in task.private["gold_calls"]:
            assert all(word in known for word in input.split() if word != "+"), "a step needs what was not read"
            tool = tools[name]
            seen.append((await tool.run({next(iter(tool.parameters)): input})).text)
            known += seen[-1]
        return seen

    for task in suite.tasks:
        seen, kind, answer = asyncio.run(follow(task)), task.columns["kind"], task.answers[0]
        assert task.max_steps == 2 * len(seen) + 2
        if kind == "comparison":
            assert min(seen, key=lambda page: re.search(r"founded in (\d+)", page)[1]).startswith(f"{answer} is")
        elif kind == "wide":
            (page,) = [page for page in seen if re.search(r"exports \w+\.", task.question)[0] in page]
            assert f"mayor is {answer}." in page
            assert len(seen) == width
        else:
            assert answer in seen[-1]
            assert answer not in task.question
            assert kind != "chain" or len(set(seen)) == hops


def test_a_seed_fixes_the_questions_and_a_larger_size_keeps_them():
    small, large, other = (load_suite("atlas", Draw(seed, size)) for seed, size in [(1, 5), (1, 50), (2, 5)])
    assert large.tasks[:5] == small.tasks != other.tasks
    assert small.corpus.fingerprint == large.corpus.fingerprint


def test_no_example_gives_away_a_page():
    suite = load_suite("atlas", Draw())
    titles = {page.title for page in suite.corpus.pages()}
    assert not titles & {step.input for example in suite.examples for step in example.steps}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("atlas:hops=9", "less than or equal to 8"),
        ("atlas:hop=2", "Did you mean 'hops'"),
        ("atlas:size=500:kinds=chain:towns=40", "raise towns="),
        ("atlass", "Did you mean 'atlas'"),
    ],
)
def test_bad_options_are_explained(spec, message):
    with pytest.raises(InputError, match=message):
        load_suite(spec, Draw())


def test_several_hops_and_widths_take_turns_within_their_kind():
    tasks = load_suite("atlas:size=8:kinds=chain+wide:hops=1+2+4:width=3+8", Draw()).tasks
    assert [task.columns["gold_calls"] for task in tasks] == ["1", "3", "2", "8", "4", "3", "1", "8"]
