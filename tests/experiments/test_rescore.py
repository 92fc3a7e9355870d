import csv
import gzip
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

import planfirst
from tests.conftest import ROOT
from tests.scripted import in_turn, last


def test_a_stored_run_is_rescored_without_running_it_again(compare, cli, server):
    run = compare(in_turn("In 1802 or so, I think", "CORRECT"), agents="direct", scorer="exact", out="run")
    assert run.episodes()["score"][0] == 0
    Path("mine.py").write_text(
        "def score(answer, trace): return 0.5 * len(trace.model_calls)\ndef bad(answer): return 7"
    )
    for scorer, code, score in [
        ("contains", 0, 1),
        ("mine.py:score", 0, 0.5),
        ("mine.py:bad", 1, 0.5),
        ("judge", 0, 1),
    ]:
        assert cli("rescore", "run", "--scorer", scorer).code == code
        assert planfirst.load("run").episodes()["score"][0] == score
    assert len(server.requests) == 2
    assert run.rescore(lambda answer, gold: answer == gold).episodes()["score"][0] == 0
    with pytest.raises(planfirst.InputError, match="--scorer"):
        compare(agents="direct", scorer="exact", out="run")


def test_rescoring_by_a_judge_with_no_key_is_refused_before_any_call(compare):
    run = compare(agents="direct")
    with pytest.raises(planfirst.InputError, match="Set OPENAI_API_KEY in the environment"):
        run.rescore("judge:model=openai/gpt-4o-mini")


def scores(folder="run"):
    return list(planfirst.load(folder).episodes().sort_values(["task_id", "agent"])["score"])


def test_no_rescoring_loses_the_scores_before_it(compare, cli):
    compare(in_turn("It was in 1802."), agents="direct", out="run")
    assert "never been rescored" in cli("rescore", "run", "--restore").err
    cli("rescore", "run", "--scorer", "exact")
    cli("rescore", "run", "--scorer", "f1")
    assert list(planfirst.load("run").scorings()["score"]) == [1, 0, 0.4]
    assert "1 auto 1 100% 2 exact 1 0% 3 f1 1 40% in force" in cli("rescore", "run", "--history").words
    assert (cli("rescore", "run", "--restore").code, scores()) == (0, [0])
    assert (cli("rescore", "run", "--restore", 1).code, scores()) == (0, [1])
    assert "no earlier scoring 9" in cli("rescore", "run", "--restore", 9).err
    assert list(planfirst.compare(out="run", repeats=2).episodes()["score"]) == [1, 1]


def test_episodes_newer_than_the_restored_scores_have_none(compare, cli):
    compare(in_turn("It was in 1802."), agents="direct", out="run").rescore("exact")
    planfirst.compare(out="run", repeats=2)
    assert "newer than the restored scores" in cli("rescore", "run", "--restore").words
    assert planfirst.load("run").episodes()["score"].isna().tolist() == [False, True]


@pytest.fixture
def released(server):
    """A run of format 1 that the release's `auto` scored 0, although its answer is right."""
    shutil.copytree(ROOT / "tests/fixtures/released-wordy", ".", dirs_exist_ok=True)
    Path("run").mkdir()
    Path("run/run.sqlite").write_bytes(gzip.decompress(Path("run.sqlite.gz").read_bytes()))
    with closing(sqlite3.connect("run/run.sqlite")) as database, database:
        database.execute("UPDATE facts SET value = replace(value, 'http://127.0.0.1:47113/v1', ?)", (server.url,))
    server.script = in_turn("The mayor of Velm is **Ada Brandt**.")


def test_an_old_run_keeps_its_scores_and_is_not_extended_but_can_be_reused(released, cli, server):
    stored = Path("run/run.sqlite").read_bytes()
    assert "an earlier version's rules" in cli("report", "run").words
    refused = cli("compare", "--out", "run", "--repeats", 2)
    assert (refused.code, scores(), Path("run/run.sqlite").read_bytes()) == (2, [0], stored)
    _, *command = shlex.split(refused.err.splitlines()[-1])
    assert (cli(*command).code, "--reuse" in command) == (0, True)
    assert list(planfirst.load("run-new").episodes()["score"]) == [1]


def test_a_run_with_unscored_episodes_is_extended_once_it_has_been_rescored(compare):
    Path("mine.py").write_text("def half(answer): return 0.5")
    compare(agents="direct", scorer="mine.py:half", out="run").rescore("exact")
    run = planfirst.compare(out="run", repeats=2).restore()
    with pytest.raises(planfirst.InputError, match="Run `planfirst rescore run` first"):
        planfirst.compare(out="run", repeats=3)
    run.rescore()
    assert list(planfirst.compare(out="run", repeats=3).episodes()["score"]) == [0.5] * 3


def test_ids_that_a_spreadsheet_made_alike_are_told_apart_by_their_questions(compare, cli):
    tasks = [{"id": id, "question": question, "answer": "x"} for id, question in [("1.1", "Who?"), ("1.10", "Why?")]]
    compare(tasks=tasks, agents="direct", out="run")
    Path("marks.csv").write_text("question,label,task_id,agent,model,fault,repeat\nWhy?,1,1.1,direct,scripted,none,0")
    assert (cli("rescore", "run", "--labels", "marks.csv").code, scores()) == (0, [0, 1])


def test_an_old_run_is_rescored_by_todays_rules_on_request(released, cli):
    assert "an earlier version's rules" not in cli("rescore", "run").words
    assert scores() == [1]


ANSWERS = {"007": "Ada Brandt", "-1": "The Mayoress", "3": "Ada Brandt was the deputy", "4": "Ida"}


@pytest.fixture
def marked_run(compare):
    tasks = [{"id": id, "question": f"Who is {id}?", "answer": "Ada Brandt"} for id in ANSWERS]
    return compare(lambda body: ANSWERS[last(body)[17:-1]], tasks=tasks, agents="direct", out="run")


def test_marks_in_a_workbook_are_applied_and_each_scorer_is_compared_with_them(marked_run, cli):
    cli("export", "run", "--sample", 10, "-o", "marks.xlsx")
    book = openpyxl.load_workbook("marks.xlsx")
    header, *rows = book.active.rows
    assert [cell.value for cell in header[:4]] == ["question", "gold", "answer", "label"]
    for row in rows:
        row[3].value = {"007": True, "-1": "Yes", "3": 0}.get(row[4].value)
    book.save("marks.xlsx")
    assert "holds marks" in cli("export", "run", "--sample", 10, "-o", "marks.xlsx").err
    done = cli("rescore", "run", "--labels", "marks.xlsx")
    assert "auto 3 33% 1 1 exact 3 67% 0 1" in done.words
    run = planfirst.load("run")
    assert run.episodes().set_index("task_id")["score"].to_dict() == {"007": 1, "-1": 1, "3": 0, "4": 0}
    assert run.rescore("contains").episodes()["label"].count() == 3
    assert list(run.agreement()["scorer"]) == ["contains", "auto", "exact"]
    with pytest.warns(UserWarning, match="before 3 of your marks"):
        assert run.restore(1).episodes()["label"].isna().all()


def save_marks(mark, **changes):
    """As a European spreadsheet saves a CSV: semicolons, Windows-1252, and no leading zeros."""
    rows = list(csv.DictReader(Path("all.csv").read_text().splitlines()))
    with Path("marks.csv").open("w", encoding="cp1252", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0], "note"], delimiter=";")
        writer.writeheader()
        writer.writerows(
            row | {"task_id": row["task_id"].lstrip("0"), "label": mark, "note": "vérifié"} | changes for row in rows
        )


def test_marks_survive_a_spreadsheet_and_a_bad_sheet_changes_nothing(marked_run, cli):
    before = scores()
    cli("export", "run", "-o", "all.csv")
    for mark, changes, message in [
        ("", {}, "holds no marks"),
        ("maybe", {}, "row 2: the label 'maybe' is no mark"),
        ("5", {}, "is no mark"),
        ("1", {"agent": "react"}, "no finished episode"),
        ("1", {"answer": "Something else entirely"}, "are not this run's"),
    ]:
        save_marks(mark, **changes)
        done = cli("rescore", "run", "--labels", "marks.csv")
        assert (done.code, message in done.err, scores()) == (2, True, before)
    save_marks("0,5")
    assert (cli("rescore", "run", "--labels", "marks.csv").code, scores()) == (0, [0.5] * 4)
