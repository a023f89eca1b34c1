import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessionctl.actions.search.query import Query, passages, words
from sessionctl.model import Entry
from sessionctl.model.errors import SettingsError


def marked(query, text):
    return [match.text[match.start : match.end] for match in query.excerpts([("user", text)])]


@pytest.mark.parametrize(
    ("asked", "text", "mark"),
    [
        ("SOCK", "a websocket", "sock"),
        ("导入", "发票导入卡住", "导入"),
        ("привет", "ну, ПРИВЕТ!", "ПРИВЕТ"),
        ("STRASSE 5", "Maß, Straße 5 a", "Straße 5"),
        ("οδος", "ΟΔΟΣΤ", "ΟΔΟΣ"),
        ("istanbul", "İİ İSTANBUL", "İSTANBUL"),
        ("café x", "e\u0301 cafe\u0301 x y", "cafe\u0301 x"),
        ('"a.*" (', 'is "a.*" (it)', '"a.*" ('),
    ],
)
def test_text_is_literal_and_has_no_case_in_any_script(asked, text, mark):
    assert marked(Query(asked), text) == [mark]


def test_a_pattern_counts_only_when_asked_for():
    assert marked(Query("t-[0-9]+"), "T-42") == []
    assert marked(Query("t-[0-9]+", regex=True), "T-42") == ["T-42"]


@pytest.mark.parametrize(
    ("text", "regex"), [(" ", False), ("x" * 1001, False), ("(", True), ("((a{99}){99}){99}", True)]
)
def test_a_bad_query_is_bad_usage(text, regex):
    with pytest.raises(SettingsError):
        Query(text, regex=regex)


LETTERS = "aAßSé\u0301İ导 -\n"


@given(st.text(LETTERS), st.text(LETTERS, min_size=1, max_size=4).filter(str.strip))
def test_the_words_never_rule_out_a_match(text, asked):
    query = Query(asked)
    if marked(query, text):
        assert all(word in b" ".join(words(text)) for word in query.words)


def test_a_phrase_is_found_across_the_pieces_of_a_message_but_not_across_messages():
    entries = [Entry("user", "text", "one tw"), Entry("user", "continued", "o three")]
    entries.append(Entry("user", "text", " four"))
    assert len(Query("two").excerpts(passages(entries))) == 1
    assert Query("three four").excerpts(passages(entries)) == []


def test_a_pattern_folds_case_as_text_does():
    assert marked(Query("STRASSE [0-9]", regex=True), "Straße 5") == ["Straße 5"]


@pytest.mark.parametrize("asked", ['echo "a"', "C:\\tmp", "CAFÉ 😀", "one\ntwo"])
def test_a_tool_call_is_found_by_what_it_means_and_not_only_as_json(asked):
    call = json.dumps({"run": 'echo "a" C:\\tmp café 😀 \ud83d one\ntwo'})
    assert [text.lower() for text in marked(Query(asked, tools=True), call)] == [asked.lower()]
