from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planfirst.errors import BadToolInput
from planfirst.tools.calculator import calculate


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("(12 + 30) / 2", "21"),
        ("0.1 + 0.2", "0.3"),
        ("1,200 × 3 =", "3600"),
        ("2^10 − 3²", "1015"),
        ("max(1,200)", "200"),
        ("round(2 / 3, 2)", "0.67"),
        ("99999999999 * 99999999999", "9999999999800000000001"),
    ],
)
def test_works_out_arithmetic(expression, result):
    assert calculate(expression) == result


@pytest.mark.parametrize(
    "expression",
    [
        "__import__('os')",
        "().__class__",
        "'a' * 3",
        "9**9**9",
        "1/0",
        "(-8) ** 0.5",
        "1e999",
        "-" * 1999 + "1",
        "1" * 3000,
    ],
)
def test_refuses_all_else(expression):
    with pytest.raises(BadToolInput):
        calculate(expression)


@given(st.text("0123456789+-*/^(). e,%", max_size=20) | st.text(max_size=10))
def test_gives_a_number_or_a_refusal(expression):
    with suppress(BadToolInput):
        assert abs(float(calculate(expression))) < 1e300
