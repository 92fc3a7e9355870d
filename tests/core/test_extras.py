"""What a plain install holds, and what it says of the rest."""

import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import planfirst
from tests.conftest import ROOT, write_tasks

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


@pytest.fixture
def installed(monkeypatch):
    """The versions of the extras' packages, which are absent until a test names one."""
    versions, real_version = {"pyarrow": None, "mcp": None}, metadata.version

    def version(name):
        if name not in versions:
            return real_version(name)
        if versions[name] is None:
            raise metadata.PackageNotFoundError(name)
        return versions[name]

    monkeypatch.setattr(metadata, "version", version)
    return versions


@pytest.mark.parametrize(
    ("given", "extra"),
    [
        ({"tasks": "t.parquet"}, "parquet"),
        ({"tasks": "gsm8k"}, "parquet"),
        ({"corpus": "t.parquet"}, "parquet"),
        ({"tools": "mcp:command=python server.py"}, "mcp"),
    ],
)
def test_a_missing_extra_gives_its_install_command_before_any_request(compare, server, installed, given, extra):
    pd.DataFrame([{"question": "a?", "answer": "b", "text": "c"}]).to_parquet("t.parquet")
    with pytest.raises(planfirst.InputError, match=rf'not installed.* pip install "\.\[{extra}\]"'):
        compare(**given)
    assert server.requests == []


def test_a_version_that_is_too_old_is_named(compare, installed):
    installed["mcp"] = "1.26.0"
    with pytest.raises(planfirst.InputError, match=r"needs mcp>=.*, and 1.26.0 is installed"):
        compare(tools="mcp:command=python server.py")


def test_only_parquet_cannot_be_exported_without_its_extra(compare, cli, installed):
    compare(tasks=write_tasks(("a?", "b")), agents="direct", out="run")
    assert cli("export", "run", "-o", "e.csv").code == 0
    done = cli("export", "run", "-o", "e.parquet")
    assert (done.code, "planfirst[parquet]" in done.err, Path("e.parquet").exists()) == (2, True, False)


def imported_packages():
    for folder in PYPROJECT["tool"]["setuptools"]["package-dir"].values():
        for file in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name.partition(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and node.level == 0:
                    yield node.module.partition(".")[0]


def test_what_is_imported_is_what_is_declared():
    project = PYPROJECT["project"]
    required = {Requirement(text).name for text in project["dependencies"]}
    optional = {Requirement(text).name for extra in project["optional-dependencies"].values() for text in extra}
    # pydantic-monty holds no files, and brings the package that does.
    distributions = metadata.packages_distributions() | {"pydantic_monty": ["pydantic-monty"]}
    distributions["opentelemetry"] = ["opentelemetry-api"]  # many share that name
    imported = {
        canonicalize_name(distributions.get(package, [package])[0])
        for package in set(imported_packages()) - {"planfirst", *sys.stdlib_module_names}
    }
    assert imported - optional == required
