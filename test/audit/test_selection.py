"""The filters of `audit show`, and `audit summary`."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from armguard_mcp.audit import AuditLog, read_records, reading
from armguard_mcp.audit.selection import parse_time
from armguard_mcp.cli.operator import main
from support.recorded import shared_story

HOSTILE = "\x1b[2J\r\nStops       none\u202e"


@pytest.fixture
def armguard(capsys):
    def run(*arguments, status=0):
        assert main(["audit", *map(str, arguments)]) == status
        output = capsys.readouterr()
        return output.err if status else output.out

    return run


@pytest.fixture
def shown(armguard, path):
    return lambda *options: [
        json.loads(line)["seq"] for line in armguard("show", path, "--json", *options).splitlines()
    ]


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("2027-01-31", "2027-01-31T00:00:00.000Z", "2027-01-31T23:59:59.999Z"),
        (" 2027-01-31 14:30 ", "2027-01-31T14:30:00.000Z", "2027-01-31T14:30:59.999Z"),
        ("2027-01-31t14:30:05z", "2027-01-31T14:30:05.000Z", "2027-01-31T14:30:05.999Z"),
        ("2027-01-31T00:30+01:00", "2027-01-30T23:30:00.000Z", "2027-01-30T23:30:59.999Z"),
        ("2027-01-31T14:30:05.418Z", "2027-01-31T14:30:05.418Z", "2027-01-31T14:30:05.418Z"),
    ],
)
def test_a_time_is_utc_unless_it_says_otherwise_and_an_end_includes_all_that_it_names(text, first, last):
    assert (parse_time(text, is_end=False), parse_time(text, is_end=True)) == (first, last)


def test_times_can_count_back_from_now():
    before = datetime.now(UTC)
    ago, start, end = parse_time("2h", is_end=True), *(parse_time("yesterday", is_end=each) for each in (False, True))
    assert abs(datetime.fromisoformat(ago) - (before - timedelta(hours=2))) < timedelta(minutes=1)
    days = {(moment - timedelta(days=1)).date().isoformat() for moment in (before, datetime.now(UTC))}
    assert start[:10] in days and (start[10:], end[10:]) == ("T00:00:00.000Z", "T23:59:59.999Z")


@pytest.mark.parametrize("text", ["", "31.01.2027", "2027-13-01", "9" * 30 + "d", "14:30"])
def test_what_is_no_time_is_refused_with_examples(armguard, path, text):
    assert "is no time. Give one in UTC" in armguard("show", path, "--until", text, status=2)


def test_a_period_picks_records_whatever_their_order_and_one_that_runs_backwards_is_refused(path, armguard, shown):
    path.parent.mkdir()
    lines = [f'{{"seq":{seq},"ts":"2027-01-0{day}T10:00:00.000Z","event":"x"}}\n' for seq, day in enumerate("1232", 1)]
    path.write_text("".join(lines))
    assert shown("--since", "2027-01-02", "--until", "2027-01-02") == [2, 4]
    assert shown("--until", "2027-01-02", "-n", 2) == [2, 4] and shown("--since", "2027-01-04") == []
    assert "is after --until" in armguard("show", path, "--since", "2027-01-03", "--until", "2027-01-02", status=2)


def test_an_approval_and_an_end_count_as_their_callers_and_arguments_cannot_pose_as_one(path, shown):
    with closing(AuditLog(path)) as log:
        for plan_id, client in (("a", "Claude Code 2.1"), ("b", 'größer "1"')):
            log.record("approval_requested", tool="execute_plan", plan_id=plan_id, client=client)
            log.record("approval", tool="execute_plan", plan_id=plan_id)
            log.record("execution_end", plan_id=plan_id)
        log.record("tool_call", tool="estop", args={"tool": "execute_plan", "client": "claude"}, client="other")
    assert shown("--client", "claude") == [1, 2, 3] and shown("--client", 'GRÖßER "') == [4, 5, 6]
    assert shown("--tool", "execute_plan") == [1, 2, 3, 4, 5, 6] and shown("--tool", "estop", "--client", "oth") == [7]
    assert shown("--tool", "estop", "--tool", "execute_plan", "-n", 2) == [6, 7]


def test_reading_backwards_gives_the_same_lines_across_blocks_and_files(path, run, monkeypatch):
    run(30, rotate_bytes=2000)
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 97)
    forwards = [line.rstrip(b"\n") for _, _, line in reading.read_lines(path)]
    assert reading.rotated_numbers(path) and list(filter(None, reading.read_backwards(path)))[::-1] == forwards


def test_the_summary_tells_the_story_in_a_screen(armguard):
    story = shared_story()
    text = armguard("summary", "--state-dir", story.folder)
    peak_n = story.record("collision")["peak_force_n"]
    for told in (
        "4: completed 3, stopped 1",
        "lines: stopped (",
        '"red_cube": picked 1, placed 1, last at (0.5, 0.14, 0.035) m',
        "1: JOINT_LIMIT 1",
        'approved by "tester" in the client',
        "e-stops by the guard 1, resets 1",
        f"Peak force  {peak_n:5.1f} N",
        "made 5",
    ):
        assert told in text
    assert len(text.splitlines()) <= 24 and max(map(len, text.splitlines())) <= 120


def test_a_period_knows_what_was_picked_before_it(armguard):
    story = shared_story()
    start = next(each for each in read_records(story.log) if each.get("plan_id") == story.plan_ids["place"])
    assert '"red_cube": picked 0, placed 1' in armguard("summary", story.folder, "--since", start["ts"])
    assert "No record is in that time" in armguard("summary", story.folder, "--until", "2001-01-01")


def test_logs_from_before_recordings_are_summed_up_and_exported(path, install, armguard, tmp_path):
    install("before-recordings")
    text = armguard("summary", path)
    for told in (
        "45 records",
        "completed 3, stopped 1",
        "picked 1, placed 1",
        " 32.8 N",
        'the agent: "done for today"',
    ):
        assert told in text
    assert "45 audit record(s) and 0 recording(s)" in armguard("export", path, "--mcap", tmp_path / "old.mcap")


def test_an_agents_text_stays_text_and_cannot_lengthen_the_summary(path, armguard):
    with closing(AuditLog(path)) as log:
        for number in range(1200):
            name = f"{number}{HOSTILE}"
            call = {"client": name, "plan_id": "a", "outcome": "ok"}
            log.record("tool_call", tool="plan_pick", args={"object": name}, **call)
            log.record("execution_end", plan_id="a", result="completed")
            log.record(
                "tool_call", tool=name, args=None, client=name, outcome="denied", error=f'no "{name} KEEP_OUT: "'
            )
            log.record("estop", source="agent", reason=name)
            log.record("approval", decision="approved", operator=name)
            log.record("execution_end", result=7)
    lines = armguard("summary", path).splitlines()
    assert len(lines) <= 24 and all(line.isprintable() and len(line) <= 120 for line in lines)
    assert sum(line.startswith("Stops") for line in lines) == 1 and "KEEP_OUT" not in "".join(lines)


def test_with_no_guard_running_the_one_folder_that_had_one_is_read(armguard, monkeypatch, tmp_path):
    for name in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    shared_story().copied(tmp_path / "armguard" / "embedded-1")
    assert "red_cube" in armguard("summary")
    shared_story().copied(tmp_path / "armguard" / "embedded-2")
    assert "Choose with --state-dir" in armguard("summary", status=2)
