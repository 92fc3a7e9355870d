"""The report's files. test_page.py opens the page."""

from pathlib import Path

from tests.scripted import atlas_reader, error


def test_a_sweeps_charts_are_saved(cli, server):
    server.script = atlas_reader()
    given = ["--model=m", f"--base-url={server.url}", "--sweep=empty", "--limit=2", "--price=1,4", "--out=run"]
    assert "Report: run/report.html" in cli("compare", *given).out
    names = ["accuracy-and-cost", "accuracy-by-rate-1", "false-claims-by-rate-1", "inventions-by-rate-1"]
    names += ["token-sources", "tokens-by-rate-1"]
    saved = sorted(file.name for file in Path("run/charts").iterdir())
    assert saved == [f"{name}.{end}" for name in names for end in ("png", "svg")]
    assert "view:" not in Path("run/charts/accuracy-and-cost.svg").read_text()


def test_an_unfinished_run_is_reported_without_a_model_call(compare, cli, server):
    reader = atlas_reader()
    given = {"tasks": "atlas", "limit": 9, "concurrency": 1, "out": "run"}
    compare(lambda body: error(401, "no") if len(server.requests) > 20 else reader(body), **given)
    server.reset()
    done = cli("report", "run", "--price-as", "openai/gpt-4o-mini", "--margin", "5", "-o", "elsewhere", "--details")
    assert (done.code, server.requests) == (0, [])
    assert all(words in done.words for words in ("unfinished", "Dollars for 1,000", "what-if", "Finish the run"))
    assert "This run is unfinished" in Path("elsewhere/report.html").read_text()


def test_a_run_with_nothing_paired_still_has_a_report(compare):
    run = compare(lambda body: error(500, "down"), retries=0)
    assert "There is no verdict yet" in run.report().read_text()
    assert [len(frame) for frame in (run.summary(), run.differences(), run.failures(), run.tools(), run.tokens())] == [
        0
    ] * 5
