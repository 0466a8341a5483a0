import asyncio
import errno
import json
import os
import re
import resource
import stat
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

from armguard_mcp.audit import AuditError, AuditLog, read_records, verify


def strictly_parsed(path):
    return [json.loads(line, parse_constant=pytest.fail) for line in path.read_text(encoding="ascii").splitlines()]


def events(path):
    return [record["event"] for record in read_records(path)]


@contextmanager
def disk_full_at(size):
    """Make the kernel cut writes short at this file size, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_records_are_owner_only_json_lines_whose_seq_goes_on_across_restarts(path, run):
    run(2)
    run(1)
    records = strictly_parsed(path)
    assert [(record["seq"], record["index"], record["format"]) for record in records] == [
        (1, 0, 1),
        (2, 1, 1),
        (3, 0, 1),
    ]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", records[0]["ts"])
    assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}


def test_commit_returns_only_after_a_sync_that_covers_it_and_all_earlier_records(path, monkeypatch):
    synced, fsync = [], os.fsync

    def noting_fsync(descriptor):
        content = events(path) if os.path.samestat(os.fstat(descriptor), path.stat()) else []
        fsync(descriptor)
        synced.extend(content)

    with closing(AuditLog(path, deadline_s=30)) as log:
        monkeypatch.setattr(os, "fsync", noting_fsync)
        log.record("earlier")
        asyncio.run(log.commit("actuation"))
        assert synced[-2:] == ["earlier", "actuation"]


def test_a_hung_disk_fails_commits_by_the_deadline_and_holds_up_no_record(path, monkeypatch):
    released, written, fsync = threading.Event(), threading.Event(), os.fsync

    def hanging_fsync(descriptor):
        released.wait(30)
        fsync(descriptor)
        if "estop" in events(path):
            written.set()

    with closing(AuditLog(path, deadline_s=0.05)) as log:
        monkeypatch.setattr(os, "fsync", hanging_fsync)
        with pytest.raises(AuditError, match="did not answer"):
            asyncio.run(log.commit("actuation"))
        log.record("estop")
        assert log.tail(1)[0]["event"] == "estop"
        assert not written.is_set()
        released.set()
        assert written.wait(30)
    assert events(path) == ["actuation", "audit_commit_failed", "estop"]


def test_a_full_disk_fails_commits_and_its_records_are_written_once_there_is_space(path):
    with closing(AuditLog(path, deadline_s=30)) as log:
        asyncio.run(log.commit("start", padding="x" * 1500))
        with disk_full_at(path.stat().st_size + 50), pytest.raises(AuditError, match="too large"):
            asyncio.run(log.commit("refused"))
        asyncio.run(log.commit("later"))
    records = strictly_parsed(path)
    assert [record["event"] for record in records] == ["start", "refused", "audit_commit_failed", "later"]
    assert records[2]["record_seq"] == 2
    assert verify(path).ok


def test_a_log_closed_on_a_full_disk_still_parses_and_says_what_it_left(path, run, caplog):
    run(10)
    with disk_full_at(path.stat().st_size + 50), closing(AuditLog(path, deadline_s=30)) as log:
        log.record("too_late")
    assert len(strictly_parsed(path)) == 10
    assert "1 record(s) not written" in caplog.text


def test_records_past_the_bound_on_waiting_are_counted_where_they_are_missing(path, run):
    run(10)
    counted = threading.Event()
    with closing(AuditLog(path, max_waiting_bytes=1000, deadline_s=30)) as log:
        log.subscribe(lambda record: record["event"] == "audit_records_lost" and counted.set())
        with disk_full_at(path.stat().st_size):
            for _ in range(100):
                log.record("flood")
            with pytest.raises(AuditError, match="too many records are waiting"):
                asyncio.run(log.commit("actuation"))
        assert counted.wait(30)
    *kept, loss = strictly_parsed(path)[10:]
    assert 0 < len(kept) < 20
    assert loss["count"] == 102 - len(kept) == loss["seq"] - kept[-1]["seq"] - 1
    assert verify(path).lost_records == loss["count"]


def test_a_failed_sync_fails_the_commit_and_writes_no_record_twice(path, monkeypatch):
    def broken_fsync(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    with closing(AuditLog(path, deadline_s=30)) as log, monkeypatch.context() as patch:
        patch.setattr(os, "fsync", broken_fsync)
        with pytest.raises(AuditError, match="Input/output error"):
            asyncio.run(log.commit("actuation"))
    assert events(path) == ["actuation", "audit_commit_failed"]
    assert verify(path).ok


def test_a_commit_after_the_log_was_deleted_lands_in_a_file_that_exists(path):
    with closing(AuditLog(path, deadline_s=30)) as log:
        asyncio.run(log.commit("first"))
        for file in path.parent.iterdir():
            file.unlink()
        asyncio.run(log.commit("actuation"))
        assert "actuation" in events(path)
        with pytest.raises(AuditError, match="in use"):
            AuditLog(path)
    assert events(path) == ["actuation", "audit_damage"]
    assert not verify(path).ok


class Unprintable:
    def __str__(self):
        raise RuntimeError


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def circular():
    value = {}
    value["a"] = value["b"] = value["c"] = value
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: "🦾" * 5_000_000,
        lambda: ["🦾" * 1999] * 1000,
        lambda: [0.1234567890123456] * 1_000_000,
        lambda: {"k" * 500 + str(n): n for n in range(10_000)},
        lambda: nested(100_000),
        circular,
        lambda: 10**100_000,
        lambda: b"\x89PNG",
        Unprintable,
    ],
    ids=["text", "texts", "list", "keys", "deep", "circular", "integer", "bytes", "unprintable"],
)
def test_an_outsize_argument_is_shortened_and_marked_and_crowds_out_nothing(path, make):
    with closing(AuditLog(path, deadline_s=30)) as log:
        log.record("tool_call", args=make(), outcome="rejected")
    (record,) = strictly_parsed(path)
    assert (record["shortened"], record["outcome"]) == (["args"], "rejected")
    assert path.stat().st_size < 65_000


def test_odd_values_are_kept_in_a_form_that_every_json_reader_takes(path):
    args = {"q": [float("nan"), -np.inf, np.float32(0.5)], "why": "\ud800 停止\n", 3: np.eye(1), "file": Path("a")}
    with closing(AuditLog(path, deadline_s=30)) as log:
        log.record("tool_call", args=args, seq=99, event="posing", hash="0")
        args.clear()
    (record,) = strictly_parsed(path)
    assert record["args"] == {"q": ["NaN", "-Infinity", 0.5], "why": "\\ud800 停止\n", "3": [[1.0]], "file": "a"}
    assert (record["seq"], record["event"], record["field_seq"]) == (1, "tool_call", 99)
    assert "shortened" not in record


def test_the_longest_valid_path_request_is_recorded_whole(path):
    third = -1 / 3
    args = {"waypoints": [{"position": dict.fromkeys("xyz", third), "orientation": dict.fromkeys("xyzw", third)}] * 50}
    with closing(AuditLog(path, deadline_s=30)) as log:
        log.record("tool_call", args=args)
    assert strictly_parsed(path)[0]["args"] == args


def test_many_threads_give_one_order_to_the_file_and_to_subscribers(path):
    heard = []
    with closing(AuditLog(path, rotate_bytes=20_000, deadline_s=30)) as log:
        log.subscribe(lambda record: heard.append(record["seq"]))
        threads = [threading.Thread(target=lambda: [log.record("call") for _ in range(300)]) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert heard == [record["seq"] for record in read_records(path)] == list(range(1, 1201))


def test_the_tail_holds_the_last_200_records_of_this_process(path, run):
    run(3)
    with closing(AuditLog(path, deadline_s=30)) as log:
        assert log.tail(20) == []
        for _ in range(250):
            log.record("call")
        assert [record["seq"] for record in log.tail(2)] == [252, 253]
        assert (len(log.tail(1000)), log.tail(0)) == (200, [])


def test_a_failing_subscriber_harms_no_one_and_an_unsubscribed_one_hears_no_more(path):
    heard = []
    with closing(AuditLog(path, deadline_s=30)) as log:
        log.subscribe(lambda record: 1 / 0)
        unsubscribe = log.subscribe(lambda record: heard.append(record["event"]))
        log.record("one")
        unsubscribe()
        log.record("two")
    assert (heard, events(path)) == (["one"], ["one", "two"])


def test_a_closed_log_refuses_commits_and_lets_records_pass(path):
    log = AuditLog(path)
    log.close()
    log.record("late")
    with pytest.raises(AuditError, match="closed"):
        asyncio.run(log.commit("actuation"))
    log.close()
    assert events(path) == []


def test_another_process_cannot_open_a_held_log_even_through_a_link(path, tmp_path):
    code = "import sys; from armguard_mcp.audit import AuditLog; AuditLog(sys.argv[1])"
    with closing(AuditLog(path)):
        (tmp_path / "link").symlink_to(path)
        other = subprocess.run(
            [sys.executable, "-c", code, tmp_path / "link"], capture_output=True, text=True, timeout=60, check=False
        )
    assert f"{path} is in use by another guard" in other.stderr


def test_a_path_that_is_no_log_is_refused_and_left_as_it_was(tmp_path):
    notes = tmp_path / "policy.yaml"
    notes.write_text("version: 1\n")
    os.mkfifo(tmp_path / "pipe")
    for target, words in [(notes, "other than an audit log"), (notes / "a", "cannot open"), (tmp_path, "directory")]:
        with pytest.raises(AuditError, match=words):
            AuditLog(target)
    with pytest.raises(AuditError, match="not a regular file"):
        AuditLog(tmp_path / "pipe")
    assert notes.read_text() == "version: 1\n"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["pipe", "policy.yaml"]
