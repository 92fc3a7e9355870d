import io
import json
import zipfile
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
    write("b.pptx", b"PK")
    with pytest.warns(UserWarning, match=r"b\.pptx"):
        documents(Path("docs"))
    write("broken.pdf", b"%PDF-1.4 no more")
    with pytest.raises(InputError, match=r"broken\.pdf"):
        Corpus(documents(Path("docs/broken.pdf")))
    with pytest.raises(InputError, match="no document"):
        documents(Path("docs/b.pptx"))


def test_the_gold_answers_never_join_the_corpus(compare):
    async def snoops(episode):
        return await episode.call("Search", "SECRET")

    write("a.txt", "Text.")
    write("old run/run.sqlite", "")
    write("old run/summary.md", "SECRET")
    tasks = write_tasks(("Which?", "SECRET"), name="docs/tasks.jsonl")
    assert compare(tasks=tasks, corpus="docs", agents=[snoops]).episodes()["answer"][0] == "No page is called SECRET."


def word_file(*paragraphs, title=None):
    body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in paragraphs)
    cells = "".join(f"<w:tc><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>" for text in ("Tea", "3"))
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        table = f"<w:tbl><w:tr>{cells}</w:tr></w:tbl>"
        archive.writestr(
            "word/document.xml", f'<w:document xmlns:w="{namespace}"><w:body>{body}{table}</w:body></w:document>'
        )
        if title:
            archive.writestr(
                "docProps/core.xml", f"<cp:coreProperties><dc:title>{title}</dc:title></cp:coreProperties>"
            )
    return packed.getvalue()


def test_word_files_are_read_and_a_documents_own_title_is_used():
    write("a.docx", word_file("Leave is 27 days.", "Ask &lt;b&gt;HR&lt;/b&gt;.", title="Q&amp;A"))
    write("b.docx", word_file("Text.", title="Word Document"))
    write("c.md", '---\nauthor: Ada\ntitle: "Bee keeping"\n---\nText.')
    write("d.rst", "=====\nOwls\n=====\n\nText.")
    figure = Figure()
    figure.text(0.1, 0.5, "Text.")
    figure.savefig("docs/e.pdf", metadata={"Title": "Moths"})
    pages = {page.title: page.sentences for page in documents(Path("docs")).pages()}
    assert list(pages) == ["Q&A", "b", "Bee keeping", "Owls", "Moths"]
    assert pages["Q&A"] == ("Leave is 27 days.", "Ask <b>HR</b>.", "| Tea | 3 |")
    write("broken.docx", b"PK")
    with pytest.raises(InputError, match=r"broken\.docx"):
        Corpus(documents(Path("docs")))


def test_struck_out_text_and_superscripts_make_no_false_number():
    write("a.html", "<p>Fee $<del>40</del><ins>50</ins>, limit 10<sup>6</sup></p>")
    assert [page.sentences for page in documents(Path("docs")).pages()] == [("Fee $50, limit 10^6",)]


def test_files_of_one_name_get_distinct_titles():
    write("2025/prices.txt", "Tea costs 2.")
    write("2026/prices.txt", "Tea costs 3.")
    assert best("prices 2026") == ("prices (2026/prices.txt)", "Tea costs 3.")


def test_a_corpus_needs_questions_of_its_own(cli, server):
    write("a.txt", "Text.")
    done = cli("compare", "--corpus", "docs", "--model", "m", "--base-url", server.url)
    assert (done.code, "Add --tasks" in done.err, server.requests) == (2, True, [])
