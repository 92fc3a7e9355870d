import datetime
import gzip
import json
from pathlib import Path

import pandas as pd
import pytest
from openpyxl import Workbook

from planfirst.errors import InputError
from planfirst.tasks.catalogue import load_suite
from planfirst.tasks.suite import Draw
from planfirst.util import files

ROWS = [('Café, or "tea"?', "007"), ("Price?", "1.50"), ("Sodium?", "NA")]
RECORDS = [{"question": question, "answer": answer} for question, answer in ROWS]
CSV = 'question,answer\n"Café, or ""tea""?",007\nPrice?,1.50\nSodium?,NA\n'
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS).replace('"1.50"', "1.50")


def read(content, name="tasks.csv", options=""):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_suite(name + options, Draw()).tasks


def pairs(tasks):
    return [(task.question, *task.answers) for task in tasks]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", CSV),
        ("t.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("t.csv", CSV.replace("\n", "\r").encode("utf-16")),
        ("t.csv", CSV.encode("utf-16-le")),
        ("t.csv", CSV.encode() + b"\0\0\0"),
        ("t.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("t.csv", "Questions\nExported today, by us\n\n" + CSV.replace("\nP", "\n,\nquestion,answer\nP") + "\n\n"),
        ("t.csv", 'sep=;\n Prompt ; Expected_Answer;\nCafé, or "tea"?; 007;\n"Price?" ;1.50;\nSodium?;NA;\n'),
        ("t.txt", 'INPUT\tTarget\nCafé, or "tea"?\t007\nPrice?\t1.50\nSodium?\tNA'),
        ("t.jsonl", JSON_LINES.replace("\n", "\r\n\r\n")),
        ("t.txt", JSON_LINES),
        ("t.jsonl", f"```json\n{JSON_LINES}```\n"),
        ("t.csv", "```\n" + CSV.replace(" ", "\xa0") + "```"),
        ("t.json", json.dumps(RECORDS, indent=2)),
        ("t.json", json.dumps({"version": 1, "data": RECORDS}).encode("utf-16")),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_tasks(name, content):
    tasks = read(content, name)
    assert (pairs(tasks), [task.id for task in tasks]) == (ROWS, ["1", "2", "3"])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Café crème à Noël?", "cp1252"),
        ("Café crème?", "mac_roman"),
        ("Who sang with Beyoncé and Müller?", "mac_roman"),
        ("대한민국의 수도는?", "cp949"),
        ("中国的首都是哪里？这是一个问题。", "gb18030"),
        ("W którym województwie leży Łódź?", "cp1250"),
        ("Какая столица России?", "cp1251"),
        ("Is it a “café” – for 5 €?", "cp1252"),
    ],
)
def test_a_legacy_encoding_is_read_and_never_silently(text, encoding):
    with pytest.warns(UserWarning, match=r"is not UTF-8, so it was read as .* Check line 2"):
        assert pairs(read(f"question,answer\n{text},x".encode(encoding))) == [(text, "x")]


LONG_ENGLISH_FILE = "question,answer\n" + "What is the capital of France?,Paris\n" * 6000


def test_an_accent_at_the_very_end_of_a_long_file_is_read():
    with pytest.warns(UserWarning, match="Check line 6002: Where.,café"):
        assert read(f"{LONG_ENGLISH_FILE}Where?,café".encode("cp1252"))[-1].answers == ("café",)


@pytest.mark.parametrize(("answer", "encoding"), [("Łódź", "cp1250"), ("서울", "cp949"), ("Москва", "cp1251")])
def test_a_word_too_short_to_guess_from_is_pointed_out_and_the_option_reads_it(answer, encoding):
    content = f"question,answer\nWho?,Ada\nWhere?,{answer}".encode(encoding)
    with pytest.warns(UserWarning, match="Check line 3"):
        read(content)
    assert read(content, options=f":encoding={encoding}")[-1].answers == (answer,)


def test_the_separator_is_found_when_the_header_holds_two_kinds():
    (task, _) = read("question;answer;notes, if any\nOne, or two?;1,5;x\nThree?;3;y")
    assert (task.question, task.answers, task.columns) == ("One, or two?", ("1,5",), {"notes, if any": "x"})


def test_the_separator_is_the_headers_though_another_would_split_every_row_evenly():
    (task,) = read("question\tanswer\tnotes, if any, here\nRed, green, or blue?\tred\tx")
    assert (task.question, task.answers) == ("Red, green, or blue?", ("red",))


def test_parquet_a_dataframe_and_lists():
    frame = pd.DataFrame(RECORDS)
    frame.to_parquet("t.parquet")
    for given in ("t.parquet", frame, RECORDS, ROWS):
        assert pairs(load_suite(given, Draw()).tasks) == ROWS
    assert pairs(load_suite(["Why?"], Draw()).tasks) == [("Why?",)]
    assert pairs(load_suite(pd.DataFrame({"question": ["a", None], "answer": [1802, None]}), Draw()).tasks) == [
        ("a", "1802")
    ]


def test_a_workbook_is_read_as_it_shows():
    book = Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Set")
    cells = [(7, "000"), (1.5, "0.00"), (0.07, "0%"), (1802.0, "General"), (datetime.datetime(2024, 2, 1), "d/m/yy")]
    for row in (["Our questions"], [], [None, "Question", "Answer"]):
        sheet.append(row)
    for value, form in cells:
        sheet.append([None, "q", value])
        sheet.cell(sheet.max_row, 3).number_format = form
    book.save("t.xlsx")
    assert [task.answers[0] for task in load_suite("t.xlsx", Draw()).tasks] == [
        "007",
        "1.50",
        "7%",
        "1802",
        "2024-02-01",
    ]
    book.copy_worksheet(sheet)
    book.save("t.xlsx")
    with pytest.raises(InputError, match="several sheets"):
        load_suite("t.xlsx", Draw())
    assert len(load_suite("t.xlsx:sheet=Set", Draw()).tasks) == 5


def test_aliases_named_columns_and_one_column():
    assert pairs(read('question,answer\na,"[""x"", ""y""]"\nb,"[1, 2]"\nc,x|y')) == [
        ("a", "x", "y"),
        ("b", "[1, 2]"),
        ("c", "x|y"),
    ]
    (task,) = read("Nr,Frage,Lösung,Thema\n7,a,b,c", options=":question=frage:answer=Lösung:id=Nr")
    assert (task.id, task.question, task.answers, task.columns) == ("7", "a", ("b",), {"Thema": "c"})
    assert pairs(read('question\nOne, or two?\n"Hi" said who?')) == [("One, or two?",), ('"Hi" said who?',)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "question,answer\na,b\nOne, or two?,c", "t.csv, row 3 has 3 cells"),
        ("t.csv", 'question,answer\na,b\n"open,c\nd,e', "t.csv, row 3: unexpected end"),
        ("t.csv", "question,answer\na,b\nTotal: 1,", "t.csv, row 3 has no answer"),
        ("t.csv", "question,answer\n,b", "row 2: the question is empty"),
        ("t.csv", "question,answer\na,#N/A", "row 2: the answer is the spreadsheet error"),
        ("t.csv", "id,question\n1,a\n1,b", "row 3: the id '1' is that of row 2"),
        ("t.csv", "input,prompt\na,b", "'input' and 'prompt' could each be the question"),
        ("t.csv", "question,answer,answer\na,b,c", "two columns are called 'answer'"),
        ("t.csv", "Frage,Antwort\na,b", "question=COLUMN"),
        ("t.csv", "question,unanswerable\na,maybe", "Write yes or no"),
        ("t.csv", "question,answer\n", "holds no task"),
        ("t.csv", "question\n北京北京\n".encode() + b"caf\xe9\n", "mixes UTF-8 with another encoding, from line 3"),
        ("t.jsonl", '{"question": "a"}\n\n{"question": }', "t.jsonl, line 3: not valid JSON"),
        ("t.jsonl", '{"question": "a", "answer": "b", "answer": "c"}', "'answer' stands twice"),
        ("t.jsonl", '{"answer": "b"}', "no question column at record 1, only 'answer'"),
        ("t.jsonl", '{"question": ["a", "b"]}', "the question is a list"),
        ("t.json", "[" * 100_000, "nested"),
        ("t.xlsx", b"PK\x03\x04 and no more", "as an xlsx workbook"),
        ("t.parquet", b"PAR1 and no more", "damaged Parquet"),
        ("t.csv.gz", gzip.compress(b"question\na", mtime=0)[:-6], "whole, readable file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_or_broken_names_the_file_the_row_and_the_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_a_file_has_a_largest_size_even_when_packed(monkeypatch):
    monkeypatch.setattr(files, "LARGEST_FILE", 1000)
    with pytest.raises(InputError, match="Split it"):
        read(gzip.compress(b"question\n" * 1000))


def test_a_column_that_may_be_the_question_or_the_answer_is_offered_and_never_guessed():
    Path("my file.csv").write_text("Customer Question,Agent Reply\na?,x\n")
    with pytest.raises(InputError, match=r"write 'my file.csv:question=Customer Question'"):
        load_suite("my file.csv", Draw())
    with pytest.raises(InputError, match=r"write 'my file.csv:question=Customer Question:answer=Agent Reply'"):
        load_suite("my file.csv:question=Customer Question", Draw())
    with pytest.warns(match="has no answers"):
        assert not load_suite("my file.csv:question=Customer Question:answer=", Draw()).tasks[0].answers
