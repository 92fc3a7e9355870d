"""The manual's commands and code, run against the scripted server."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import planfirst
from planfirst.experiments import api
from planfirst.experiments.cli import ask
from planfirst.experiments.setup.experiment_file import read_experiment
from planfirst.experiments.setup.settings import read_settings
from planfirst.runtime.examples import read_examples
from tests.conftest import ROOT
from tests.scripted import as_luna, last, role_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("benchmarks/**/*.md"))]
MODEL = "openai/gpt-6-luna"
BLOCK = re.compile(r"(?ms)^```(sh|python|toml)\n(.*?)^```")
MY_AGENT = """
from openai import OpenAI
def answer(question):
    return OpenAI().responses.create(model="m", input=question).output_text
"""


@planfirst.tool(read_only=True)
def weather(city: str) -> str:
    return "dry"


def script(body):
    if role_of(body) == "react":
        return "Action: Finish[27]" if "Observation: x" in last(body) else "Thought: Ask.\nAction: LLM[x]"
    if role_of(body) == "script":
        return "```python\nprint(82.5)\n```"
    return "#E1 = LLM[x]" if role_of(body) == "planner" else "x"


@pytest.fixture
def workspace(server, monkeypatch):
    """What the manual takes its reader to have. Every model is the scripted one."""
    shutil.copytree(ROOT / "examples/documents", ".", dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples/traces", "examples/traces")
    readme = PAGES[0].read_text()
    Path("tools.py").write_text(re.search(r"(?s)# tools.py\n(.*?)```", readme)[1])
    Path("tasks.csv").write_text(re.search(r"(?s)```csv\n(.*?)```", readme)[1])
    Path("my_agent.py").write_text(MY_AGENT)
    server.script = as_luna(server, script)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)

    def scripted_settings(given):
        few_tasks = {"limit": min(int(given["limit"]), 12)} if given.get("limit") else {}
        # The provider's own host is spoken to in this API.
        return read_settings({"model": MODEL, "api": "responses", **given, **few_tasks, "report": False})

    for module in (api, ask):
        monkeypatch.setattr(module, "read_settings", scripted_settings)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_its_commands_and_code_run(workspace, cli, page):
    if "runs/monday" in page.read_text():
        planfirst.compare(out="runs/monday", faults="none")
    for language, block in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(block, {"weather": weather})
        elif language == "toml":
            Path("shown.toml").write_text(block)
            assert (
                read_examples(Path("shown.toml")) if "[[examples]]" in block else cli("compare", "shown.toml").code == 0
            )
        for command in re.findall(r"(?m)^planfirst (.*)", block.replace("\\\n", "")):
            done = cli(*shlex.split(command.replace("$MODEL", MODEL), comments=True))
            assert done.code == 0, (command, done.err)


@pytest.mark.parametrize("page", [*PAGES, *OTHER_PAGES], ids=lambda page: str(page.relative_to(ROOT)))
def test_its_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("file", sorted((ROOT / "benchmarks/study").glob("*.toml")), ids=lambda file: file.name)
def test_the_studys_experiments_are_valid(file):
    assert read_settings(read_experiment(file)).seed > 1  # the prompts were tuned on the first two
