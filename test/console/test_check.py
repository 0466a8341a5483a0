"""`armguard check`, as a process."""

from PIL import Image

from armguard_mcp.paths import share_folder
from armguard_mcp.policy import bundled_policy_path
from support.policies import write_policy

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_the_bundled_policy_is_valid_and_its_exempt_links_are_named(armguard, tmp_path):
    result = armguard("check", bundled_policy_path(), "--png", tmp_path / "cell.png")
    assert result.returncode == 0, result.stderr
    assert "the bundled FR3" in result.stdout and "25 N" in result.stdout
    assert all("some contact behind the hand" in line for line in result.stdout.splitlines() if "warning:" in line)
    assert "fr3_link2: exempt from zone robot_base_column" in result.stdout
    with Image.open(tmp_path / "cell.png") as picture:
        assert (picture.format, picture.size) == ("PNG", (1280, 860))


def test_other_scripts_survive_an_ascii_locale_and_missing_protections_are_named(armguard, tmp_path):
    changes = {"robot.name": "机械臂", "workspace.floor_z_m": None, "force.require_wrench": False}
    policy = write_policy(tmp_path / "zelle_ü.yaml", changes)
    result = armguard("check", policy, "--png", tmp_path / "ü.png", env=ASCII)
    assert result.returncode == 0 and (tmp_path / "ü.png").exists(), result.stderr
    for text in (r"\u673a", "workspace.floor_z_m is null", "no force monitoring"):
        assert text in result.stdout


def test_errors_come_with_their_lines_and_status_2(armguard, tmp_path):
    text = bundled_policy_path().read_text()
    line = text.splitlines().index("  floor_z_m: 0.0") + 1
    for slip, named in (("floor_zm: 0.0", "floor_z_m"), ("floor_z_m: 0.3", "these links are in the floor")):
        (tmp_path / "policy.yaml").write_text(text.replace("floor_z_m: 0.0", slip))
        result = armguard("check", tmp_path / "policy.yaml", "--png", tmp_path / "cell.png", env=ASCII)
        assert result.returncode == 2 and named in result.stderr and f"line {line}" in result.stderr
        assert "is valid" not in result.stdout and not (tmp_path / "cell.png").exists()


def test_the_urdf_given_is_the_one_checked_unless_the_policy_names_its_own(armguard, tmp_path):
    bundled = share_folder() / "urdf" / "fr3.urdf"
    other = tmp_path / "other.urdf"
    other.write_text(bundled.read_text().replace("fr3_hand_tcp", "tool0"))
    result = armguard("check", bundled_policy_path(), "--urdf", other)
    assert result.returncode == 2 and "robot.ee_frame" in result.stderr and str(other) in result.stdout
    result = armguard("check", write_policy(tmp_path / "policy.yaml", {"robot.urdf": str(bundled)}), "--urdf", other)
    assert result.returncode == 2 and "Leave out --urdf" in result.stderr


def test_the_picture_never_replaces_the_policy_and_an_unwritable_one_is_named(armguard, tmp_path):
    policy = write_policy(tmp_path / "policy.yaml", {})
    before = policy.read_bytes()
    assert armguard("check", policy, "--png", policy).returncode == 2 and policy.read_bytes() == before
    result = armguard("check", policy, "--png", tmp_path / "missing" / "cell.png")
    assert result.returncode == 2 and "cannot write" in result.stderr
