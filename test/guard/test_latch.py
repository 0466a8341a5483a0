"""The latch file and the state folder."""

import contextlib
import errno
import json
import os
from pathlib import Path

import pytest

from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.safety.latch import Latch
from armguard_mcp.guard.service.state_folder import StateFolder

FORMAT_1 = (Path(__file__).parent / "latch-format-1.json").read_bytes()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "latch.json"


def opened(path, *, simulated=False):
    return contextlib.closing(Latch(path, simulated=simulated))


def test_format_1_opens_whole(path):
    path.write_bytes(FORMAT_1)
    with opened(path) as latch:
        assert latch.engaged and latch.state.model_dump(mode="json") == json.loads(FORMAT_1)


@pytest.mark.parametrize("content", [b"", b"{}", FORMAT_1[:200], b"\xff\x00", FORMAT_1.replace(b'"reasons"', b'"r"')])
def test_a_file_that_cannot_be_read_means_latched(path, content):
    path.write_bytes(content)
    with opened(path) as latch:
        assert latch.engaged and latch.state.motion_declined


@pytest.mark.parametrize(
    ("content", "simulated", "why"),
    [(FORMAT_1.replace(b'"format": 1', b'"format": 2'), False, "format 2"), (FORMAT_1, True, "real arm's latch")],
)
def test_a_later_format_or_a_real_arms_latch_is_refused_and_left_as_it_is(path, content, simulated, why):
    path.write_bytes(content)
    with pytest.raises(ArmguardError, match=why):
        Latch(path, simulated=simulated)
    assert path.read_bytes() == content


def test_an_estop_on_a_full_disk_survives_a_restart(path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, opened(path) as latch:
        patch.setattr(os, "fsync", full)
        latch.engage("why", "agent")
    with opened(path) as latch:
        assert latch.engaged


def test_a_flood_of_agent_reasons_keeps_the_guards_own_and_counts_the_rest(path):
    with opened(path) as latch:
        latch.engage("first", "agent")
        latch.engage("too much force", "server")
        for number in range(100):
            latch.engage(f"noise {number}", "agent")
    texts = [reason.text for reason in latch.state.reasons]
    assert texts[:2] == ["first", "too much force"] and texts[-1] == "noise 99"
    assert (len(texts), latch.state.omitted_reasons, latch.state.event) == (21, 81, 102)


def test_one_guard_holds_a_folder_and_embedded_runs_take_the_first_free_one(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    first, second = StateFolder.first_free_embedded(), StateFolder.first_free_embedded()
    assert [first.path, second.path] == [tmp_path / "armguard" / f"embedded-{number}" for number in (1, 2)]
    assert first.path.stat().st_mode & 0o777 == 0o700
    with pytest.raises(ArmguardError, match="another guard holds"):
        StateFolder(first.path)
    first.close()
    with contextlib.closing(second), contextlib.closing(StateFolder.first_free_embedded()) as third:
        assert third.path == first.path
