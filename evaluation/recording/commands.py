"""The processor time of the commands, as processes, and of the console's two readings.

The small folder holds a pick, a place, a gripper action, a turn and a collision. The large one repeats its records
and recordings, one record a second, and ends with a motion of two minutes at 1 kHz.
"""

import hashlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from armguard_mcp.audit import read_records
from armguard_mcp.audit.recordings import messages
from armguard_mcp.audit.recordings.bag import BagWriter
from armguard_mcp.audit.recordings.files import folder_of
from armguard_mcp.audit.recordings.reader import Recording
from armguard_mcp.audit.store import Store
from armguard_mcp.console.history import History
from armguard_mcp.paths import AUDIT_FILE, import_path
from armguard_mcp.policy import bundled_policy_path
from support.recorded import play_story

LONG_S = 120
_BATCH = 5000


def measure(records, recordings):
    with tempfile.TemporaryDirectory() as name:
        story, large = play_story(Path(name, "small"), speed=1.0), Path(name, "large")
        _enlarge(story, large / AUDIT_FILE, records, recordings)
        return {"small": _time_all(story.folder), "large": _time_all(large)}


def _time_all(folder):
    log, target = folder / AUDIT_FILE, folder.with_suffix(".mcap")
    figures = {"log_mb": _size_mb(folder.glob(f"{AUDIT_FILE}*")), "recordings_mb": _size_mb(folder_of(log).iterdir())}
    commands = {
        "show -n 20": ["audit", "show", log, "-n", 20],
        "show --since 1h": ["audit", "show", log, "--since", "1h"],
        "show --tool": ["audit", "show", log, "--tool", "reset_estop"],
        "summary --since 1d": ["audit", "summary", log, "--since", "1d"],
        "summary": ["audit", "summary", log],
        "verify": ["audit", "verify", log],
        "export --since 1d": ["audit", "export", log, "--mcap", target, "--since", "1d"],
        "check --against": ["check", bundled_policy_path(), "--against", folder],
    }
    for name, arguments in commands.items():
        command = [sys.executable, "-m", "armguard_mcp.cli.operator", *map(str, arguments)]
        began_s = _processor_s()
        subprocess.run(command, stdout=subprocess.DEVNULL, env=os.environ | {"PYTHONPATH": import_path()}, check=True)
        figures[f"{name} [s]"] = _processor_s() - began_s
    history, began_s = History(None, log), _processor_s()
    newest = history.page("", "")["rows"][0]["file"]
    figures["console: list [s]"] = (listed_s := _processor_s()) - began_s
    json.dumps(history.playback(newest))
    return figures | {"console: play newest [s]": _processor_s() - listed_s}


def _processor_s():
    """Of this process, and of the children that have ended."""
    return sum(os.times()[:4])


def _size_mb(paths):
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6


def _enlarge(story, log, records, recordings):
    source, folder = folder_of(story.log), folder_of(log)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.mcap"))
    told = [{k: v for k, v in each.items() if k not in ("format", "prev", "hash")} for each in read_records(story.log)]
    others = itertools.cycle([each for each in told if each["event"] != "recording"])
    sealed = itertools.cycle([each for each in told if each["event"] == "recording"])
    store, first_at, bodies = Store(log, 64 << 20), datetime.now(UTC) - timedelta(seconds=records), []
    for seq in range(1, records + 1):
        ts = (first_at + timedelta(seconds=seq)).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        record = next(others if (records - seq) % max(1, records // recordings) else sealed)
        if record["event"] == "recording":
            name = ts.translate(dict.fromkeys(b"-:.")) + "-000000.mcap"
            if seq < records:
                os.link(source / record["file"], folder / name)
            else:
                record = story.record("turn") | {"sha256": _lengthened(story.file("turn"), folder / name)}
            record = record | {"file": name, "started_at": ts}
        bodies.append(json.dumps(record | {"seq": seq, "ts": ts}, separators=(",", ":")).encode())
        if len(bodies) == _BATCH or seq == records:
            store.append(bodies, seq)
            bodies = []
    store.close()


def _lengthened(source, target):
    """Repeat a recording's measurements at the rates of a real arm, and return the new file's hash."""
    recording = Recording.read(source)
    with target.open("wb") as file:
        bag = BagWriter(file, 128 << 10)
        for topic in (messages.EXECUTION, messages.STEPS, messages.PLAN, messages.SCENE):
            bag.add(topic, recording.start_ns, recording.by_topic[topic][0].data)
        every_ms = {messages.WRENCH: 1, messages.JOINTS: 20, messages.TORQUES: 20, messages.OPENING: 20}
        samples = {topic: itertools.cycle(recording.by_topic[topic]) for topic in every_ms}
        for time_ms, (topic, period_ms) in itertools.product(range(1000 * LONG_S), every_ms.items()):
            if time_ms % period_ms == 0:
                bag.add(topic, recording.start_ns + time_ms * 10**6, next(samples[topic]).data)
        bag.finish()
    return hashlib.sha256(target.read_bytes()).hexdigest()
