"""`scripts/eval robots`, on an arm of our own."""

import json
import shutil
from pathlib import Path

import pytest

pytest.importorskip("pinocchio")

from evaluation import robots


def test_a_drafted_policy_carries_three_moves_and_a_robot_that_fails_is_a_miss(tmp_path, capsys):
    for name in ("five", "broken"):
        (tmp_path / name).mkdir()
    shutil.copy(Path(__file__).parents[1] / "support" / "cases" / "five_joints.urdf", tmp_path / "five" / "robot.urdf")
    (tmp_path / "broken" / "robot.urdf").write_text("<robot/>")
    assert robots.main([str(tmp_path), "--json"]) == 1
    report = json.loads(capsys.readouterr().out)["robots"]
    assert report["broken"]["misses"] and report["five"]["misses"] == []
    assert [move for move, errors in report["five"]["moves"].items() if errors["moved_mm"] > 30] == [
        "joint",
        "pose",
        "line",
    ]
