"""Files as people really save them."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import planfirst
from planfirst.errors import InputError
from planfirst.traces import files
from tests.traces.logs import counts, save, shop_log

RECORDS = shop_log(system="Hilf den Kunden, so gut du kannst: schön und zügig.").records
LINES = "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in RECORDS)
SAVED_AS = {
    "gzip": gzip.compress(LINES.encode()),
    "a byte order mark": LINES.encode("utf-8-sig"),
    "PowerShell's UTF-16": LINES.replace("\n", "\r\n").encode("utf-16"),
    "Windows line ends": LINES.replace("\n", "\r\n").encode(),
    "blank lines": f"\n\n{LINES}\n \n".encode(),
    "no last line end": LINES.rstrip().encode(),
    "an array": json.dumps(RECORDS).encode(),
    "an indented array": json.dumps(RECORDS, indent=2).encode(),
    "a gzipped, indented array": gzip.compress(json.dumps(RECORDS, indent=2).encode()),
    "what jq prints": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
    "an API's page": json.dumps({"data": RECORDS, "meta": {"page": 1}}).encode(),
    "newest first": "".join(reversed(LINES.splitlines(keepends=True))).encode(),
    "two exports that overlap": (LINES + LINES).encode(),
    "bodies as text": "\n".join(
        json.dumps({name: json.dumps(part) for name, part in record.items()}) for record in RECORDS
    ).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_way_of_saving_gives_the_same_audit(form):
    clean = planfirst.audit(save(RECORDS))
    Path("export").write_bytes(SAVED_AS[form])
    saved = planfirst.audit("export")
    assert counts(clean)[:3] == (3, 12, 9)
    assert (saved.totals, saved.savings) == (clean.totals, clean.savings)


def test_a_conversation_may_span_files_and_a_file_is_read_once():
    Path("logs/.git").mkdir(parents=True)
    save(RECORDS[:6], "logs/a.jsonl"), save(RECORDS[6:], "logs/b.jsonl"), save(shop_log(5).records, "logs/.git/c")
    audit = planfirst.audit("logs", "logs/a.jsonl")
    assert (counts(audit)[:3], audit.findings.files) == ((3, 12, 9), {"message log": 2})


@pytest.mark.parametrize("place", [0, 5, 12])
@pytest.mark.parametrize(
    "line",
    [LINES[:90].encode(), b"\xff\xfe\xfd", b"[" * 100_000, b'{"request": {"messages": [{"role": [1]}]}}', b"null"],
)
def test_a_broken_line_costs_only_itself(place, line):
    lines = LINES.encode().splitlines()
    Path("log.jsonl").write_bytes(b"\n".join([*lines[:place], line, *lines[place:]]))
    audit = planfirst.audit("log.jsonl")
    assert counts(audit)[:3] == (3, 12, 9)
    assert [(each.count, each.first) for each in audit.findings.skipped] == [(1, f"log.jsonl, line {place + 1}")]


def test_several_broken_lines_at_the_start_cost_only_themselves():
    Path("log.jsonl").write_text("starting up\nlistening\n" * 80 + LINES)
    assert counts(planfirst.audit("log.jsonl"))[:3] == (3, 12, 9)


def test_a_gzipped_file_that_was_cut_off_gives_what_it_holds():
    whole = gzip.compress(shop_log(400).save().read_bytes())
    Path("log.gz").write_bytes(whole[: len(whole) // 2])
    audit = planfirst.audit("log.gz")
    assert 150 < audit.totals.conversations < 250
    assert "cut off" in str(audit)


def test_an_array_that_was_cut_off_gives_its_whole_records():
    text = json.dumps(RECORDS, indent=2)
    Path("log.json").write_text(text[: text.rindex('"response"')])
    audit = planfirst.audit("log.json")
    assert (audit.totals.model_calls, len(audit.findings.skipped)) == (11, 1)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{"level": "info", "event": "started"}\n', "unknown format"),
        (b"question,answer\nWho?,Ada\n", "not valid JSON"),
        (b"", "empty"),
        (b'{"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "GET /"}]}]}]}', "no model call"),
    ],
)
def test_a_file_with_nothing_to_audit_is_refused_with_its_cause(content, said):
    Path("export").write_bytes(content)
    with pytest.raises(InputError, match=said):
        planfirst.audit("export")


def test_a_line_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(files, "LONGEST_LINE", 100)
    with pytest.raises(InputError, match="has a line of over"):
        planfirst.audit(save(RECORDS))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["role", "type", "id"]), inner),
    max_leaves=4,
)


def places_in(value):
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(part, dict | list):
            yield from places_in(part)


@settings(max_examples=120)
@given(st.integers(0, 10_000), JSON)
def test_a_value_of_any_kind_in_any_place_costs_at_most_its_record(place, value):
    records = json.loads(json.dumps(RECORDS))
    places = list(places_in(records[2]))
    holder, key = places[place % len(places)]
    holder[key] = value
    audit = planfirst.audit(save(records))
    assert json.loads(audit.json(), parse_constant=pytest.fail)["totals"]["model_calls"] in (11, 12)
