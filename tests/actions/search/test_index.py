import os
import random
import shutil
from functools import partial
from pathlib import Path

import pytest
import zstandard

from sessionctl.actions import opening
from sessionctl.actions.search import copies, index, rewriting, shard
from sessionctl.state import paths
from sessionctl.stores.bili.store import BiliStore
from sessionctl.system.locks import locked
from sessionctl.vault import unpack
from tests.support.agent_databases import opencode, sql
from tests.support.agents import NAMES, uid
from tests.support.database import Database
from tests.support.marks import needs_modes

A, B = uid(1), uid(2)


def shards():
    return [path for path in Path(paths.cache_dir()).glob("search/*/*") if path.name != "lock"]


def indexed(word):
    return any(word.encode() in path.read_bytes() for path in shards())


def test_only_what_has_changed_is_read(agents, found, reads):
    agents.claude(A), agents.claude(B)
    found("run it"), found("done")
    assert sorted(reads) == [A, B]
    agents.claude(B, prompt="another topic")
    assert found("run it") == [A]
    assert reads[2:] == [B]


def test_a_rewrite_of_the_same_size_and_date_is_noticed(agents, found):
    path = agents.claude(A, prompt="apples")
    before = path.stat()
    found("apples")
    (other := path.with_name("other")).write_bytes(path.read_bytes().replace(b"apples", b"grapes"))
    os.utime(other, ns=(before.st_atime_ns, before.st_mtime_ns))
    other.replace(path)
    assert found("grapes") == [A]


def test_a_file_that_may_yet_change_unseen_is_not_indexed(agents, found, monkeypatch):
    monkeypatch.setattr(copies, "SETTLED_NS", 10**12)
    agents.claude(A, prompt="apples")
    assert found("apples") == [A]
    assert not indexed("apples")


def test_the_text_of_a_session_that_is_gone_goes_too(agents, found):
    path = agents.claude(A, prompt="apples")
    found("apples")
    assert indexed("apples")
    path.unlink()
    found("apples", status=1)
    assert not indexed("apples")


def test_tidy_warms_the_index_and_no_archive_has_to_be_read(agents, ctl, found, reads):
    agents.codex(A), agents.codex(B, parent_thread_id=A), agents.claude(uid(3))
    agents.claude(uid(4), 5)
    ctl("tidy", "--yes")
    reads.clear()
    assert len(found("run it")) == 4
    assert reads == []


def test_an_entry_outlives_compression_in_place(agents, found, reads):
    path = agents.codex(A)
    found("run it")
    packed, before = path.with_name(f"{path.name}.zst"), path.stat()
    packed.write_bytes(zstandard.compress(path.read_bytes()))
    os.utime(packed, ns=(before.st_atime_ns, before.st_mtime_ns))
    path.unlink()
    assert found("run it") == [A]
    assert reads == [A]


@pytest.mark.parametrize("place", [0, 0.2, 0.4, 0.6, 0.8, 0.99])
def test_damage_is_a_miss_and_is_mended(agents, found, reads, place):
    agents.claude(A, prompt="apples")
    found("apples")
    (path,) = shards()
    data = bytearray(path.read_bytes())
    data[int(len(data) * place)] ^= 0xFF
    path.write_bytes(data)
    assert found("apples") == found("apples") == [A]
    reads.clear()
    assert (found("apples"), reads) == ([A], [])


def test_it_takes_none_of_a_full_disk(agents, found, monkeypatch):
    monkeypatch.setattr(rewriting, "has_room", lambda size: size == 0)
    agents.claude(A)
    assert found("run it") == [A]
    assert shards() == []


@pytest.mark.parametrize("name", [*NAMES, "opencode"])
def test_an_archive_is_searched_where_nothing_can_be_written(agents, ctl, found, monkeypatch, name):
    def refuse(size):
        raise PermissionError

    build = partial(opencode, agents.home) if name == "opencode" else getattr(agents, name)
    build(A, result="segfault")
    ctl("archive", A)
    shutil.rmtree(paths.cache_dir(), ignore_errors=True)
    Path(paths.cache_dir()).parent.mkdir(parents=True, exist_ok=True)
    Path(paths.cache_dir()).write_bytes(b"")
    monkeypatch.setattr(unpack, "scratch_folder", refuse)
    assert found("run it") == [A]
    monkeypatch.setattr(opening, "has_room", lambda size: False)
    assert found("segfault", "--tools") == [A]


def test_a_search_does_not_wait_for_another_that_is_writing(agents, found):
    agents.claude(A), found("run it"), agents.claude(B)
    with locked(str(shards()[0].with_name("lock"))):
        assert sorted(found("run it")) == [A, B]


def test_it_stays_small_where_sessions_are_mostly_talk(agents, found, monkeypatch):
    monkeypatch.setattr(index, "_SHARDS", 1)
    talk = random.Random(1).randbytes(200_000).hex(" ", 4)
    files = [agents.claude(uid(n), prompt=f"apples {talk}") for n in range(3)]
    files.append(agents.claude(uid(3), prompt="grapes", result=talk))
    assert len(found("apples")) == 3
    assert indexed("grapes")
    assert shards()[0].stat().st_size < sum(file.stat().st_size for file in files) / 20


def test_an_encrypted_session_is_found_but_never_indexed(proxy, found, monkeypatch):
    monkeypatch.setattr(BiliStore, "is_confidential", lambda store, session: session.id == "s")
    proxy.session("s", texts=["apples"]), proxy.session("t", texts=["grapes"])
    assert found("apples") == ["s"]
    assert indexed("grapes")
    assert not indexed("apples")


def test_purge_erases_the_text_and_what_a_killed_run_left(agents, ctl, found):
    agents.claude(A, prompt="apples"), agents.claude(B, prompt="grapes")
    found("apples")
    shards()[0].with_name(f".1{index.PARTIAL}").write_bytes(b"apples")
    ctl("rm", A, "--purge", "--yes")
    assert not indexed("apples")
    assert found("grapes") == [B]


@needs_modes
def test_it_is_private(agents, found):
    agents.claude(A), found("run it")
    (path,) = shards()
    assert path.stat().st_mode & 0o777 == 0o600
    assert path.parent.stat().st_mode & 0o777 == 0o700


def test_a_parents_entry_outlives_archiving_after_a_sub_agent_has_joined(agents, ctl, found, reads):
    agents.codex(A), found("run it"), agents.codex(B, parent_thread_id=A)
    ctl("tidy", "--yes")
    found("run it")
    assert reads == [A, B]


def test_an_answer_that_grows_in_its_row_is_noticed(found, home):
    path = opencode(home, "ses_a")
    assert found("done") == ["ses_a"]
    sql(path, "UPDATE part SET data = replace(data, 'Done.', 'Done, with grapes.')")
    assert found("grapes") == ["ses_a"]


def test_many_blocks_and_pages_outlive_a_rewrite_and_a_session_that_does_not_fit(
    agents, found, reads, monkeypatch
):
    monkeypatch.setattr(index, "_SHARDS", 1)
    monkeypatch.setattr(shard, "_BLOCK", 1)
    monkeypatch.setattr(shard, "_PAGE", 30)
    monkeypatch.setattr(rewriting, "_SPARE", 500)
    fruits = {uid(n): f"fruit{n}" for n in range(8)}
    for name, fruit in fruits.items():
        agents.claude(name, prompt=fruit)
    fruits[uid(3)] = "x" * 999
    agents.claude(uid(3), prompt=fruits[uid(3)])
    found("done"), agents.claude(uid(9)), found("done")
    reads.clear()
    assert [found(fruit) for fruit in fruits.values()] == [[name] for name in fruits]
    assert set(reads) == {uid(3)}


def test_the_proxys_archives_are_searched_where_nothing_can_be_written(
    proxy, ctl, found, monkeypatch
):
    with Database(proxy.sessions) as built:
        built.session("rows", 31, texts=["apples"])
    proxy.session("record", 30, texts=["apples"])
    ctl("archive", "rows", "record")
    monkeypatch.setattr(opening, "has_room", lambda size: False)
    monkeypatch.delattr(unpack, "scratch_folder")
    assert found("apples") == ["record", "rows"]
