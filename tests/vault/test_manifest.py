"""The manifest: what it records, and what it refuses."""

import json
import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessionctl.model.errors import DamagedError
from sessionctl.vault import manifest as manifests
from tests.support.agents import uid
from tests.support.archives import archives, manifest_for, manifest_of

A, B = uid(1), uid(2)


def decoded(document):
    return manifests.decode(json.dumps(document).encode())


def test_it_records_purpose_home_and_family(agents, ctl, home):
    agents.codex(A)
    agents.codex(B, parent_thread_id=A)
    ctl("archive", A)
    manifest = manifest_of(*archives(home))
    assert manifest["version"] == 2
    assert manifest["purpose"] == "archive"
    assert manifest["expiresAt"] is None
    assert manifest["home"] == "~/.codex"
    assert [helper["id"] for helper in manifest["helpers"]] == [B]
    assert [file.get("helper") for file in manifest["files"]] == [None, B]


def test_format_1_is_an_archive_from_any_home():
    manifest = decoded(manifest_for())
    assert manifest.purpose == "archive"
    assert manifest.home is None


def test_a_key_that_a_later_release_adds_is_passed_over():
    assert decoded(manifest_for(colour="red")) == decoded(manifest_for())


ENTRY, SESSION = manifest_for()["files"][0], manifest_for()["session"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "upgrade sessionctl"),
        ({"format": "other"}, "not a sessionctl archive"),
        ({"purpose": "other"}, "damaged"),
        ({"createdAt": float("nan")}, "damaged"),
        ({"home": "a\0"}, "impossible home"),
        ({"stamp": "\ud83d"}, "impossible home or stamp"),
        ({"session": SESSION | {"key": "\ud83d"}}, "impossible session key"),
        ({"files": []}, "no files"),
        ({"files": [ENTRY, ENTRY]}, "twice"),
        ({"helpers": [SESSION]}, "a session twice"),
        ({"files": [ENTRY | {"helper": B}]}, "a file of none"),
        ({"files": [ENTRY | {"path": "a/../b"}]}, "unsafe path"),
        ({"files": [ENTRY | {"path": "a\0"}]}, "impossible path"),
        ({"folders": [ENTRY | {"path": ".."}]}, "unsafe path"),
    ],
)
def test_what_is_refused(change, cause):
    with pytest.raises(DamagedError, match=cause):
        decoded(manifest_for(**change))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a./\0\ud83d"),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


@given(st.sampled_from(["root", "path", "mode", "mtimeNs", "size"]), JSON)
def test_any_manifest_is_safe_or_refused(field, value):
    document = manifest_for()
    document["files"][0][field] = value
    try:
        (packed,) = manifests.decode(json.dumps(document).encode()).files
    except DamagedError as error:
        assert "manifest" in str(error)
    else:
        assert posixpath.normpath(f"/base/{packed.member}") == f"/base/{packed.member}"
