import json
from pathlib import Path

import matplotlib
import pytest
from matplotlib.figure import Figure

from planfirst.errors import InputError
from planfirst.tools.corpus import Corpus
from planfirst.tools.documents import documents
from tests.conftest import write_tasks


def write(name, content):
    path = Path("docs", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def best(query):
    page, first = Corpus(documents(Path("docs"))).ranked(query, 1)[0]
    return page.title, " ".join(page.passage(first))


def test_reads_each_kind():
    write("a.md", "---\ntag: x\n---\n# Bees\n\nA hive holds\none queen.\n- wax\n- honey\n")
    write("deep/otter_notes.txt", "Otters eat urchins.".encode("utf-16"))
    write(
        "c.html",
        "<title>Owls</title><script>var a</script><p>Owls <b>hoot</b>\n&amp; hunt.<table><tr><td>a<td>b</table>",
    )
    write("d.jsonl", json.dumps({"title": "Q&amp;A", "text": "Ask. Then listen."}))
    write("e.txt", "北京是中国的\n首都。上海很大。")
    figure = Figure()
    figure.text(0.1, 0.5, "Moths like lamps.")
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig("docs/moths.pdf")
    pages = {page.title: page.sentences for page in documents(Path("docs")).pages()}
    assert pages.pop("Owls")[0] == "Owls hoot & hunt."
    assert pages == {
        "Bees": ("# Bees", "A hive holds one queen.", "- wax", "- honey"),
        "Q&A": ("Ask.", "Then listen."),
        "e": ("北京是中国的首都。", "上海很大。"),
        "moths": ("Moths like lamps.",),
        "otter notes": ("Otters eat urchins.",),
    }


def test_search_finds_a_passage_deep_in_a_long_document_and_sees_edits():
    for code in ("4417", "9001"):
        write("manual.txt", "Nothing to see here. " * 700 + f"The vault code is {code}. " + "More filler. " * 50)
        title, passage = best("what is the vault code?")
        assert (title, code in passage) == ("manual (part 4)", True)


def test_what_is_left_out_is_named():
    write("a.txt", "Text.")
    write("b.docx", b"PK")
    with pytest.warns(UserWarning, match=r"b\.docx"):
        documents(Path("docs"))
    write("broken.pdf", b"%PDF-1.4 no more")
    with pytest.raises(InputError, match=r"broken\.pdf"):
        Corpus(documents(Path("docs/broken.pdf")))
    with pytest.raises(InputError, match="no document"):
        documents(Path("docs/b.docx"))


def test_the_gold_answers_never_join_the_corpus(compare):
    async def snoops(episode):
        return await episode.call("Search", "SECRET")

    write("a.txt", "Text.")
    write("old run/run.sqlite", "")
    write("old run/summary.md", "SECRET")
    tasks = write_tasks(("Which?", "SECRET"), name="docs/tasks.jsonl")
    assert compare(tasks=tasks, corpus="docs", agents=[snoops]).episodes()["answer"][0] == "No page is called SECRET."
