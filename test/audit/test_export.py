"""`armguard audit export`, read back by the `mcap` library's ROS 2 decoder and by ROS itself."""

import json
import re
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from mcap.reader import make_reader

from armguard_mcp.audit.recordings.bag import read_bag
from armguard_mcp.audit.recordings.definitions import definition
from armguard_mcp.audit.recordings.files import folder_of
from armguard_mcp.cli.operator import main
from support.recorded import decoded, shared_story

decoder = pytest.importorskip("mcap_ros2.decoder", reason="mcap-ros2-support is not installed")


def export(folder, target, *options):
    return main(["audit", "export", "--state-dir", str(folder), "--mcap", str(target), *options])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    target = tmp_path_factory.mktemp("export") / "all.mcap"
    assert export(shared_story().folder, target) == 0
    return target


def test_a_pick_a_collision_and_a_reset_read_back_whole(exported):
    story = shared_story()
    found, folder = decoded(exported), folder_of(story.log)
    assert sorted(each.data for _, each in found["audit"]) == sorted(story.log.read_text().splitlines())
    assert "estop_reset" in [json.loads(each.data)["event"] for _, each in found["audit"]]
    in_export = {(topic, message.log_time, message.data) for topic, message in read_bag(exported)}
    recorded = [(topic, each.log_time, each.data) for path in folder.glob("*.mcap") for topic, each in read_bag(path)]
    assert len(recorded) > 1000 and in_export.issuperset(recorded)
    with exported.open("rb") as file:
        attached = {each.name: each.data for each in make_reader(file).iter_attachments()}
    assert attached == {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".mcap"}


def test_the_drawn_arm_follows_the_measured_one_and_every_marker_has_its_frame(exported):
    story, found = shared_story(), decoded(exported)
    end_ns = found["execution"][1][0]
    last = [each for time_ns, each in found["tf"] if time_ns < end_ns][-1]
    frames = {each.child_frame_id: each.transform.translation for each in last.transforms}
    tcp, reported = frames["fr3_hand_tcp"], story.reports["pick"]["final_ee_pose"]["position"]
    assert np.allclose([tcp.x, tcp.y, tcp.z], [reported[axis] for axis in "xyz"], atol=0.002)
    drawn = [marker for topic in ("cell", "boxes") for _, each in found[f"markers/{topic}"] for marker in each.markers]
    assert {marker.header.frame_id for marker in drawn} == {*frames, "fr3_link0"}
    assert ("red_cube", "fr3_hand_tcp") in {(marker.ns, marker.header.frame_id) for marker in drawn}


def test_ros_has_the_same_fields_and_reads_every_message(exported):
    serialization = pytest.importorskip("rclpy.serialization", reason="ROS is not sourced")

    def ros_type(name):
        return getattr(import_module(f"{name.partition('/')[0]}.msg"), name.rpartition("/")[2])

    def spelt_as_ros(kind):
        kind = re.sub(r"^(.*)\[\]$", r"sequence<\1>", kind)
        return kind.replace("float64", "double").replace("float32", "float").replace("bool", "boolean")

    def plain(value):
        if hasattr(value, "get_fields_and_field_types") or isinstance(value, SimpleNamespace):
            names = value.__slots__ if isinstance(value, SimpleNamespace) else value.get_fields_and_field_types()
            return {name: plain(getattr(value, name)) for name in names}
        return value if isinstance(value, str | int | float) else list(map(plain, value))

    types = {"shape_msgs/msg/Mesh"}
    with exported.open("rb") as file:
        reader = make_reader(file, decoder_factories=[decoder.DecoderFactory()])
        for schema, _, message, value in reader.iter_decoded_messages():
            assert plain(serialization.deserialize_message(message.data, ros_type(schema.name))) == plain(value)
            types.add(schema.name)
    for name in types:
        for section in f"MSG: {name}\n{definition(name).decode()}".split("=" * 80):
            (_, inner), *fields = map(str.split, section.strip().splitlines())
            theirs = list(ros_type(inner).get_fields_and_field_types().items())
            assert [(field, spelt_as_ros(kind)) for kind, field in fields] == theirs


def test_a_period_picks_executions_and_an_edited_one_is_left_out_loudly(tmp_path, capsys):
    story = shared_story().copied(tmp_path / "state")
    story.file("collision").write_bytes(story.file("place").read_bytes())
    assert export(story.folder, tmp_path / "a.mcap", "--since", story.record("turn")["started_at"]) == 1
    assert f"LEFT OUT: {story.file('collision').name} was edited" in capsys.readouterr().err
    executions = [json.loads(each.data) for _, each in decoded(tmp_path / "a.mcap")["execution"]]
    assert [each["plan_id"] for each in executions if "plan_id" in each] == [story.plan_ids["turn"]]


def test_it_replaces_nothing_unasked_and_leaves_nothing_when_it_fails(tmp_path, capsys):
    story, target = shared_story(), tmp_path / "a.mcap"
    target.write_text("mine")
    for arguments, why in (
        ([target], "Pass --force"),
        ([target, "--force", "--until", "2001-01-01"], "no record is in that time"),
        ([story.log], "ends in .mcap"),
        ([story.file("pick"), "--force"], "that folder is the guard's"),
        ([tmp_path / "missing" / "a.mcap"], "cannot write"),
    ):
        assert export(story.folder, *arguments) == 2 and why in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "mine"
