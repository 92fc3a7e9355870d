import asyncio
import functools
import http.server
import threading
from pathlib import Path

import pytest

from planfirst.errors import InputError
from planfirst.scorers.catalogue import read_scorer
from planfirst.scorers.scorer import Submission
from planfirst.tasks.catalogue import load_suite
from planfirst.tasks.examples import built_in_examples
from planfirst.tasks.suite import Draw
from planfirst.tools.calculator import calculate
from planfirst.trace import Trace
from planfirst.util.downloads import web_file
from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("name", "file", "size"),
    [
        ("hotpotqa", "hotpotqa/hotpot_dev_distractor_subset.json.gz", 1511),
        ("hotpotqa", "hotpotqa/hotpot_train_subset.json.gz", 300),
        ("hotpotqa", "hotpotqa/hub_rows.jsonl", 100),
        ("musique", "musique/musique_ans.jsonl.gz", 200),
        ("2wikimultihopqa", "2wikimultihopqa/train_subset.json.gz", 500),
        ("fever", "fever/paper_dev.jsonl.gz", 9999),
        ("triviaqa", "triviaqa/hub_rows.jsonl", 500),
        ("gsm8k", "gsm8k/test.jsonl", 1319),
        ("strategyqa", "strategyqa/dev.json", 229),
        ("sports", "bigbench/sports_understanding.json", 1000),
        ("physics", "bigbench/physics_question.json", 53),
        ("sotu", "sotu", 74),
        ("parallelqa", "llmcompiler/parallelqa_dataset.json", 113),
        (None, "llmcompiler/movie_recommendations_formatted.json", 500),
    ],
)
def test_each_set_loads_whole_and_only_its_gold_answers_score(data, name, file, size):
    suite = load_suite(f"{name}:path={data / file}" if name else str(data / file), Draw())
    scorer = read_scorer(suite.scorer)

    async def scores(answer_to):
        trace = Trace("answered", "", ())
        submissions = (Submission(t.id, t.question, t.answers, None, {}, answer_to(t), trace) for t in suite.tasks)
        return {(await scorer.score(submission)).value for submission in submissions}

    assert len(suite.tasks) == size
    assert asyncio.run(scores(lambda task: task.answers[0])) == {1}
    assert asyncio.run(scores(lambda task: "zzz")) == {0}


def test_fevers_pages_are_made_readable(data):
    pages = data / "fever/wiki_pages_evidence_only.jsonl.gz"
    suite = load_suite(f"fever:path={data / 'fever/paper_dev.jsonl.gz'}:pages={pages}", Draw())
    pages = list(suite.corpus.pages())
    assert len(pages) == 2438
    assert not any("-LRB-" in text or "-COLON-" in text for page in pages for text in (page.title, *page.sentences))


WORKED = sorted(file.stem for file in (ROOT / "tasks/suites/worked").glob("*.toml"))


@pytest.mark.parametrize("name", WORKED)
def test_each_worked_example_has_steps_and_an_answer(name):
    examples = built_in_examples(name)
    assert examples
    assert all(example.answer and example.needs_no_tool == (name == "support_replies") for example in examples)


def test_the_sums_in_our_worked_examples_are_right():
    examples = [example for name in WORKED for example in built_in_examples(name)]
    sums = [(example, step) for example in examples for step in example.steps if step.tool == "Calculator"]
    assert len(sums) >= 10
    for example, step in sums:
        assert calculate(example.resolve(step.input)) == step.observation


def test_a_published_file_is_downloaded_once(monkeypatch):
    Path("set.json").write_text("[]")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=Path.cwd())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}/set.json"
        with pytest.raises(InputError, match="PLANFIRST_OFFLINE"):
            web_file(url, "")
        monkeypatch.delenv("PLANFIRST_OFFLINE")
        with pytest.raises(InputError, match=r"404.*Do this"):
            web_file(url + "x", "Do this.")
        first = web_file(url, "")
        site.shutdown()
    assert web_file(url, "") == first
    assert first.read_text() == "[]"
