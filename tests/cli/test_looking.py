"""The screens of doctor, list and show."""

import sys

import pytest
from rich.cells import cell_len

from sessionctl.demo import sample
from tests.support.agents import uid

A, B = uid(1), uid(2)


class TestDoctor:
    def test_it_leads_with_the_programs_by_size_and_the_next_step(self, ctl, home):
        sample.build(home)
        _, *bars, _, verdict = ctl("doctor").out.splitlines()[:6]
        assert [bar.split()[0] for bar in bars] == ["Codex", "billion-context", "Claude"]
        assert verdict.endswith("can be freed. Next: sessionctl tidy")

    def test_it_fits_80_columns(self, ctl, home, columns):
        sample.build(home)
        columns(80)
        lines = [line for line in ctl("doctor").out.splitlines() if "fix: " not in line]
        assert max(map(cell_len, lines)) <= 80

    def test_absent_programs_take_one_line(self, agents, ctl):
        agents.pi(A)
        lines = [line for line in ctl("doctor").out.splitlines() if "billion-context" in line]
        assert lines == [
            "Not found here: billion-context, qwen, claude, codex, gemini, opencode, copilot"
        ]

    def test_a_folder_that_a_setting_names_is_shown_though_absent(self, ctl, home, monkeypatch):
        monkeypatch.setenv("BILI_SESSIONS_DIR", str(home / "typo"))
        assert "typo (BILI_SESSIONS_DIR) absent" in ctl("doctor").out

    def test_findings_that_share_a_fix_print_it_once(self, agents, ctl):
        agents.claude(A)
        shown = ctl("doctor").out
        assert "agent-will-delete" in shown
        assert "unprotected" in shown
        assert shown.count("fix: sessionctl archive") == 1

    def test_a_sentence_is_not_offered_for_pasting(self, proxy, ctl):
        proxy.session("s").write_bytes(b"{")
        assert "    Make it readable" in ctl("doctor").out

    def test_archived_sessions_stay_in_view(self, agents, ctl):
        agents.pi(A)
        ctl("archive", A)
        row = next(line for line in ctl("doctor").out.splitlines() if line.startswith("Archives"))
        assert row.split()[-1] == "1"

    @pytest.mark.parametrize(("lines", "times"), [(12, 2), (200, 1)])
    def test_the_answer_is_repeated_if_it_scrolls_away(
        self, agents, ctl, monkeypatch, lines, times
    ):
        agents.claude(A, result="text " * 9999)
        monkeypatch.setenv("LINES", str(lines))
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        assert ctl("doctor").out.count("can be freed") == times


class TestList:
    @pytest.mark.parametrize(
        ("flags", "expected"),
        [
            ("", "abc"),
            ("--sort age", "cba"),
            ("-r --limit 2", "cb"),
            ("--older-than 30d", "bc"),
            ("--larger-than 1kB", "ab"),
        ],
    )
    def test_sorting_and_filters(self, proxy, ctl, flags, expected):
        for name, age, size in (("a", 1, 3000), ("b", 50, 2000), ("c", 90, 10)):
            proxy.session(name, age, texts=["x" * size])
        listed = ctl.json("list", *flags.split())["sessions"]
        assert "".join(session["id"] for session in listed) == expected

    def test_it_fits_80_columns_and_its_ids_can_be_pasted(self, proxy, ctl, columns):
        for number in range(3):
            proxy.session(
                f"{'0123456789' * 2}{number}-and-more", title="排查发票导入卡住的问题😀" * 9
            )
        columns(80)
        _, *rows = ctl("list").out.splitlines()
        assert {cell_len(row) for row in rows} == {80}
        assert len({ctl.json("show", row.split()[1])["id"] for row in rows}) == 3

    def test_a_wide_terminal_gets_whole_ids_and_projects(self, agents, ctl, columns):
        agents.pi(A, project="billing")
        columns(140)
        row = ctl("list").out.splitlines()[1].split()
        assert row[1] == A
        assert "billing" in row

    def test_a_limit_says_how_many_there_are(self, agents, ctl):
        agents.pi(A), agents.pi(B)
        assert "The first 1 of 2 sessions" in ctl("list", "--limit", 1).err


class TestShow:
    def test_it_says_why_gc_keeps_a_session(self, proxy, ctl):
        paths = (
            proxy.session("s", summary="x"),
            proxy.companion("s", {"m00003": "x"}),
            proxy.export("s", "m00003", "x"),
        )
        shown = ctl.json("show", "s")
        assert shown["kept"]["reason"] == "compressed"
        assert shown["storedRefs"] == ["m00003"]
        assert shown["messageRefs"] == ["m00001"]
        assert [file["path"] for file in shown["files"]] == list(map(str, paths))
        assert "keeps it (compressed)" in ctl("show", "s").out

    @pytest.mark.parametrize(
        ("command", "state", "copy"),
        [
            ("archive --copy", "in place", "backup of"),
            ("archive", "archived", "archive of"),
            ("rm", "put aside by rm, until 2", "trash of"),
            ("pin", "in place, pinned", ""),
        ],
    )
    def test_a_title_finds_it_with_its_state_and_copies(self, agents, ctl, command, state, copy):
        agents.pi(A, prompt="Port the ledger")
        ctl(*command.split(), A)
        facts, _, copies = ctl("show", "port the ledger").out.partition("Copies")
        assert f"State {state}" in " ".join(facts.split())
        assert copy in copies
