"""No flood of calls fills the log, or takes the room of the records that matter."""

import errno
import json
import os

import pytest

from armguard_mcp.audit import read_records, verify
from armguard_mcp.audit.store import Store
from support.agent import eventually
from support.bench import Bench

pytestmark = pytest.mark.anyio

JUNK = {"junk": ["x" * 1000] * 60}


def records(folder, event):
    return [record for record in read_records(folder / "audit.jsonl") if record["event"] == event]


async def test_junk_is_rate_limited_cut_short_and_then_counted_and_hides_no_real_call(tmp_path):
    async with Bench(tmp_path, {"rate_limits.global_per_minute": 100}).running() as bench:
        errors = [await bench.error(f"tool_{n}", **JUNK) for n in range(600)]
        await bench.call("estop")
    assert "Unknown tool" in errors[99] and "rate limit exceeded" in errors[100]
    *junk, stop = records(tmp_path, "tool_call")
    assert stop["tool"] == "estop" and max(len(json.dumps(record)) for record in junk) < 3000
    omitted = sum(record["counts"]["unknown tool denied"] for record in records(tmp_path, "audit_records_omitted"))
    assert omitted == 600 - len(junk) > 0 and verify(tmp_path / "audit.jsonl").ok


async def test_the_tail_keeps_the_newest_records_that_fit(tmp_path):
    async with Bench(tmp_path).running() as bench:
        for number in range(200):
            bench.kernel.audit.record("large", number=number, **JUNK)
        tail = await bench.call("get_audit_tail", n=200)
    assert len(json.dumps(tail)) < 140_000 and tail["events"][-1]["number"] == 199


async def test_the_last_of_the_disk_is_kept_for_the_records_that_matter(tmp_path, monkeypatch):
    monkeypatch.setattr(Store, "free_bytes", lambda _: 1 << 20)
    async with Bench(tmp_path).running() as bench:
        await bench.error("junk", **JUNK)
        for _ in range(3):
            status = await bench.call("estop")
        await bench.answered("reset_estop", "approved")
    assert any("under 16 MiB free" in problem for problem in status["problems"])
    assert [record["tool"] for record in records(tmp_path, "tool_call")] == ["reset_estop"]
    assert [len(records(tmp_path, event)) for event in ("estop", "approval", "estop_reset")] == [1, 1, 1]


async def test_a_log_that_cannot_be_written_is_a_problem_until_it_can(tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    async def told():
        return any("audit log cannot be" in each for each in (await bench.call("get_safety_status"))["problems"])

    async def cleared():
        return not await told()

    async with Bench(tmp_path).running() as bench:
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            await eventually(told)
        await eventually(cleared)
