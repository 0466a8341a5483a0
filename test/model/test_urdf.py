import numpy as np
import pytest

from armguard_mcp.model.urdf import ModelError, load_urdf, parse_urdf
from support.envelopes import FR3_URDF, attached

BALL = '<sphere radius="0.1"/>'


def robot(body):
    return f'<robot name="r"><link name="base"/>{body}</robot>'


def test_parsing_opens_no_mesh():
    urdf = parse_urdf(robot(attached("a", "base", '<mesh filename="absent.stl" scale="2 2 2"/>')))
    assert [(shape.filename, shape.size) for shape in urdf.links["a"]] == [("absent.stl", (2, 2, 2))]


def test_a_file_saved_with_a_bom_and_crlf_loads_like_a_clean_one(tmp_path):
    path = tmp_path / "fr3.urdf"
    path.write_bytes(b"\xef\xbb\xbf" + FR3_URDF.read_bytes().replace(b"\n", b"\r\n"))
    assert load_urdf(path).xml == load_urdf(FR3_URDF).xml


def test_the_fr3_has_frankas_masses_and_rotors():
    urdf = load_urdf(FR3_URDF)
    assert sum(each.mass_kg for each in urdf.inertials.values()) == pytest.approx(18.604, abs=0.001)
    # The principal moments as MuJoCo Menagerie lists them.
    principal = np.linalg.eigvalsh(urdf.inertials["fr3_link4"].inertia_kgm2)
    assert principal == pytest.approx([0.0160047, 0.0372717, 0.05139], rel=1e-4)
    rotors = [urdf.joints[f"fr3_joint{number}"].reflected_inertia for number in (1, 3, 7)]
    assert rotors == pytest.approx([0.605721456, 0.462474144, 0.205544064])
    assert urdf.joints["fr3_joint5"].max_effort == 12


def test_an_inertia_is_turned_into_the_links_axes_and_a_link_without_mass_has_none():
    inertial = '<origin xyz="1 2 3" rpy="0 0 1.5707963"/><mass value="%s"/><inertia ixx="1" iyy="2" izz="3"/>'
    xml = f'<robot><link name="a"><inertial>{inertial}</inertial></link></robot>'
    found = parse_urdf(xml % 4).inertials["a"]
    assert (found.mass_kg, *found.centre_m) == (4, 1, 2, 3)
    assert found.inertia_kgm2 == pytest.approx(np.diag([2, 1, 3]), abs=1e-6)
    assert not parse_urdf(xml % 0).inertials
    with pytest.raises(ModelError, match=r"link 'a'.*negative"):
        parse_urdf(xml % -4)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ModelError, match=r"absent\.urdf"):
        load_urdf(tmp_path / "absent.urdf")


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ("<robot", "not valid XML"),
        ("<sdf/>", "starts with <robot>"),
        ('<robot xmlns:xacro="http://www.ros.org/wiki/xacro"><xacro:arm/></robot>', "xacro file"),
        (robot('<link name="base"/>'), "two links named 'base'"),
        (robot('<link name="stray"/>'), "one root link"),
        (robot(attached("a", "nowhere", BALL)), "'nowhere'"),
        (robot(attached("a", "b", BALL) + attached("b", "a", BALL)), "loop"),
        (robot(attached("a", "base", BALL, kind="revolute")), "needs a <limit>"),
        (robot(attached("a", "base", BALL, kind="floating")), "'floating'"),
        (robot(attached("a", "base", BALL, kind="continuous", joint_xml='<axis xyz="0 0 0"/>')), "zero length"),
        (robot(attached("a", "base", BALL, xyz="0 0 nan")), "3 finite"),
        (robot(attached("a", "base", BALL, xyz="0,1 0 0")), "3 finite"),
        (robot(attached("a", "base", '<sphere radius="-1"/>')), "negative"),
        (robot(attached("a", "base", '<capsule radius="1" length="1"/>')), "<capsule>"),
        (robot(attached("a", "base", BALL + BALL)), "one shape"),
    ],
)
def test_a_broken_urdf_gets_an_error_that_names_the_cause(xml, cause):
    with pytest.raises(ModelError, match=cause):
        parse_urdf(xml)
