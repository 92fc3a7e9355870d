from dataclasses import replace

import pytest

from planfirst import prompts
from planfirst.experiments.setup import material
from planfirst.runtime import tools
from planfirst.tools.catalogue import ToolLoader
from tests.conftest import write_tasks
from tests.experiments.contests import priced_by_prompt


@pytest.fixture
def upgrade(monkeypatch):
    """Calling it makes planfirst a later version, which has reworded everything that it shows to a model."""
    templates, load_tools, load_suite, worker = (
        prompts._built_in(),
        ToolLoader.load,
        material.load_suite,
        tools.worker,
    )

    def reworded_examples(examples):
        return tuple(replace(example, question=f"Reworded. {example.question}") for example in examples)

    def reworded_tool(tool):
        if not tool.built_in:
            return tool
        return replace(tool, description=f"Reworded. {tool.description}", examples=reworded_examples(tool.examples))

    def reworded_suite(spec, *more):
        suite = load_suite(spec, *more)
        if suite.world:  # a user's own environment
            return suite
        instructions = f"Reworded. {suite.instructions}" if suite.instructions else ""
        return replace(suite, examples=reworded_examples(suite.examples), instructions=instructions, max_steps=1)

    def apply():
        reworded = {name: f"Reworded. {text}" for name, text in templates.items()}
        monkeypatch.setattr(prompts, "_built_in", lambda: reworded | {"later.system": "A new prompt."})
        monkeypatch.setattr(ToolLoader, "load", lambda *given: list(map(reworded_tool, load_tools(*given))))
        monkeypatch.setattr(tools, "worker", lambda: reworded_tool(worker()))
        monkeypatch.setattr(material, "load_suite", reworded_suite)

    return apply


@pytest.fixture
def contest(compare):
    def run(tasks, *agents, **given):
        file = write_tasks(*((str(n), "x") for n in range(tasks)))
        return compare(priced_by_prompt, tasks=file, agents=list(agents), tools="calculator", retries=0, **given)

    return run
