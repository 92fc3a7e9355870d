"""Notices are declared once, and their wordings are filled in from their data."""

import ast
import re
from pathlib import Path

import pytest

from planfirst.experiments.analysis import notices
from planfirst.experiments.analysis.harm import HARMS
from planfirst.experiments.analysis.notices import CAUTIONS, FOOTNOTES, HARM, RISKS, notice
from planfirst.experiments.report.phrases import fill
from planfirst.experiments.storage.records import Arm


def uses():
    """The code of each notice that the source makes, with the names of its data."""
    for kind in HARMS:
        yield kind.replace(" ", "_"), {"fault", "count", "episodes", "task", "said"}
    for file in Path(notices.__file__).parent.glob("*.py"):
        for call in ast.walk(ast.parse(file.read_text("utf-8"))):
            maker = isinstance(call, ast.Call) and getattr(call.func, "id", None)
            if maker in ("notice", "_if_any") and isinstance(call.args[0], ast.Constant):
                yield call.args[0].value, {"count"} if maker == "_if_any" else {given.arg for given in call.keywords}


def test_each_code_is_declared_once_and_used():
    assert sorted([*CAUTIONS, *HARM, *RISKS, *FOOTNOTES]) == sorted({code for code, _ in uses()})


def test_each_use_gives_all_that_its_wording_needs():
    wordings = CAUTIONS | FOOTNOTES | {code: risk.wording for code, risk in (HARM | RISKS).items()}
    for code, given in uses():
        assert set(re.findall(r"\{(\w+)", wordings[code])) <= {"subject", *given}, code


def test_the_declaration_gives_the_severity():
    found = [notice(code).severity for code in ("no_tools", "untried_faults", "oracle")]
    assert found == ["caution", "risk", "footnote"]
    with pytest.raises(LookupError, match="no_such"):
        notice("no_such")


@pytest.mark.parametrize(
    ("wording", "value", "text"),
    [
        ("{x:#model call}", 1200, "1,200 model calls"),
        ("{x:#task}", {"a": 1, "b": 2}, "a in 1 task, b in 2 tasks"),
        ("{x}", [Arm("a", "m"), Arm("b", "m")], "a on m, b on m"),
        ("{x:;}", ["a", "b"], "a; b"),
        ("{x:when}", "none", "with working tools"),
        ("[{x:dollars}|unknown]", 0, "$0.00"),
        ("[{x:dollars}|unknown]", None, "unknown"),
        ("done[, but not {x}].", [], "done."),
        ("[{x:if}on|off]", False, "off"),
        ("[{x:if a}first][{x:if b}second]", "b", "second"),
        ("It said {x}", "[{x}|b]", "It said [{x}|b]"),
    ],
)
def test_a_wording_is_filled_in(wording, value, text):
    assert fill(wording, {"x": value}, " on ".join) == text
