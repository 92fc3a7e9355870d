import pytest

from planfirst.schemas import type_in_words

ROOT = {"$defs": {"Size": {"type": "integer"}}, "properties": {"Size": {"enum": ["S", "L"]}}, "required": ["Size"]}


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ("#/$defs/Size", "integer"),
        ("#/properties/Size", '"S" or "L"'),
        ("#/$defs/Missing", "any"),
        ("#/required/x", "any"),
        ("other.json#/$defs/Size", "any"),
    ],
)
def test_a_reference_is_followed_to_where_it_points(reference, words):
    assert type_in_words({"$ref": reference}, ROOT) == words
