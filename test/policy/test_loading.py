import pickle
import random

import pytest

from armguard_mcp.policy import PolicyError, load_policy

FORCE = "max_contact_force_n: 20.0"
SLIPS = [
    # What was there, what was typed, the path reported, and words of the reason.
    (FORCE, "max_contact_force_n: 20,5", "force.max_contact_force_n", "decimals with a point"),
    (FORCE, "max_contact_force_n: 1:30", "force.max_contact_force_n", "base 60"),
    (FORCE, "max_contact_force_n: 020", "force.max_contact_force_n", "octal"),
    (FORCE, "max_contact_force_n: 2_0", "force.max_contact_force_n", "must be a number"),
    (FORCE, "max_contact_force_n: .inf", "force.max_contact_force_n", "finite"),
    (FORCE, "max_contact_force_n: .NaN", "force.max_contact_force_n", "finite"),
    (FORCE, "max_contact_force_n: 1e999", "force.max_contact_force_n", "finite"),
    (FORCE, "max_contact_force_n: inf", "force.max_contact_force_n", "finite"),
    (FORCE, "max_contact_force_n: yes", "force.max_contact_force_n", "must be a number, not true"),
    (FORCE, 'max_contact_force_n: "20"', "force.max_contact_force_n", "Remove the quotes"),
    (FORCE, "max_contact_force_n: 20 N", "force.max_contact_force_n", "Leave out the unit"),
    (FORCE, "max_contact_force_n: 20# soft", "force.max_contact_force_n", "space before the #"),
    (FORCE, "max_contact_force_n: -20", "force.max_contact_force_n", "greater than 0, not -20"),
    (FORCE, "max_contact_force_n:", "force.max_contact_force_n", "Give it a value"),
    (FORCE, "max_contact_force_n: !unit 20", "force.max_contact_force_n", "tag '!unit'"),
    (FORCE, "max_contact_force: 20.0", "force.max_contact_force", 'Did you mean "max_contact_force_n"?'),
    ("  require_wrench: true", "  max_contact_force_n: 900", "force.max_contact_force_n", "duplicate key"),
    ("  require_wrench: true", "  require_wrench: 0", "force.require_wrench", "true or false"),
    ("  require_wrench: true", "  margin_m: 0.1", "force.margin_m", "belongs under `workspace`"),
    ("dry_run: true", "\xa0dry_run: true", "\xa0dry_run", "invisible character"),
    ("  keep_out:", "  keepout:", "workspace.keepout", 'Did you mean "keep_out"?'),
    ("floor_z_m: -0.02", "floor_z_m:", "workspace.floor_z_m", "write `null`"),
    ("floor_z_m: -0.02", "floor_z_m: \u22120.02", "workspace.floor_z_m", "typographic dash"),
    ("name: lamp", "name: post", "workspace.keep_out.post.name", "also called"),
    ("name: lamp", "name: 12", "workspace.keep_out.3.name", "Put it in quotes"),
    ("name: bench", 'name: "a\\e[2Jb"', "robot.name", "invisible character"),
    ("min: [0.5, 0.3, 0.0]", "min: [0,5, 0,3, 0]", "workspace.keep_out.shelf.min", "3 items, not 5. Write decimals"),
    ("min: [0.5, 0.3, 0.0]", "min: [0.5, 0.3]", "workspace.keep_out.shelf.min", "3 items, not 2"),
    ("min: [0.5, 0.3, 0.0]", "min: [0.5, 0.9, 0.0]", "workspace.keep_out.shelf.min", "not on y"),
    ("min: [0.2, -0.5, 0.05]", "min: [0.2, -0.5, 0.8]", "workspace.box.min", "not on z"),
    ("- name: lamp", "- name: lamp\n      size: [1, 1, 1]", "workspace.keep_out.lamp", "has center, size, radius"),
    ("[0.0, 0.0, 0.6, 0.8]", "[0, 0, 45, 1]", "workspace.keep_out.fixture.orientation", "unit quaternion"),
    ("[0.0, 0.0, 0.6, 0.8]", "[0, 0, 0, 0]", "workspace.keep_out.fixture.orientation", "unit quaternion"),
    ("max_acceleration: 8.0}", "max_acceleration: 8,5}", "robot.joint_limits.fr3_joint1.5", "decimal comma"),
    ("{min: -1.5, max: 1.5", "{min: 1.5, max: -1.5", "robot.joint_limits.fr3_joint2.min", "swapped"),
    ("-2.356", "-135", "robot.home_joint_positions.3", "outside the limits of fr3_joint4"),
    ("1.571, 0.785]", "1.571]", "robot.home_joint_positions", "6 values for 7 joints"),
    ("fr3_joint6, fr3_joint7]", "fr3_joint6, fr3_joint6]", "robot.joint_names", "once"),
    ("[fr3_link5, fr3_hand]", "[fr3_hand, fr3_hand]", "robot.ignored_collision_pairs.0", "twice"),
    ("urdf: null", "urdf: nowhere.urdf", "robot.urdf", "there is no file"),
    ("urdf: null", "urdf: package://a/b.urdf", "robot.urdf", "must be a file's path"),
    ("6, 6, 4]", "6, 6]", "force.max_joint_torques_nm", "6 values for 7 joints"),
    ("max_velocity_scaling: 0.25", "max_velocity_scaling: 25", "motion.max_velocity_scaling", "not a percentage"),
    ("velocity_scaling: 0.15", "velocity_scaling: 0.5", "motion.default_velocity_scaling", "0.25 or less"),
    ("soft_joint_step_rad: 0.6", "soft_joint_step_rad: 2", "motion.soft_joint_step_rad", "1.2 or less"),
    ("max_joint_step_rad: 1.2", "max_joint_step_rad: 90", "motion.max_joint_step_rad", "degrees, write 1.57"),
    ("start_tolerance_rad: 0.008", "start_tolerance_rad: 1", "motion.start_tolerance_rad", "degrees"),
    ("min_width_m: 0.002", "min_width_m: 0.09", "gripper.min_width_m", "below max_width_m"),
    ("execute_plan: 6", "execute: 6", "rate_limits.per_tool.execute", 'Did you mean "execute_plan"?'),
    ("execute_plan: 6", "execute_plan: 6.5", "rate_limits.per_tool.execute_plan", "whole number"),
    ("mode: always", "mode: Allways", "approval.mode", 'Did you mean "always"?'),
    ("[execute, error_recovery]", "[error_recovery]", "approval.require_for", "lacks execute"),
    ("require_for: [execute, error_recovery]", "require_for:", "approval.require_for", "take the default"),
    ("channels: [operator]", "channels: []", "approval.channels", "no one could reset"),
    ("allowlist: [fr3_arm_controller]", "allowlist: a, b", "controllers.allowlist", "must be a list"),
    ("namespace: bench", "namespace: my-bench", "ros2.namespace", "not a valid ROS name"),
    ("version: 1", "version: 3", "version", "reads formats 1 and 2"),
    ("version: 1", "version: true", "version", "whole number"),
    ("  margin_m: 0.005", "\tmargin_m: 0.005", "(file)", "tab"),
    ("  name: bench", "  name:\xa0bench", "(file)", "no-break space"),
    ("  margin_m: 0.005", "  margin_m\uff1a0.005", "(file)", "full-width colon"),
    ("version: 1", "version:\xa01\n\n", "(file)", "no-break space"),
    ("version: 1", "```yaml\nversion: 1", "(file)", "Markdown code fence"),
    ("  margin_m: 0.005", "  margin_m: 0.005\x07", "(file)", "control character U+0007"),
    ("  margin_m: 0.005", "   margin_m: 0.005", "(file)", "Check the indentation"),
]


@pytest.mark.parametrize(("old", "new", "path", "words"), SLIPS, ids=[ascii(slip[1]) for slip in SLIPS])
def test_a_slip_is_one_error_with_its_line_and_its_fix(edited, problems, line_of, old, new, path, words):
    file = edited((old, new))
    (problem,) = problems(file)
    assert (problem.path, problem.line) == (path, line_of(file, new))
    assert words in problem.reason


def test_all_errors_come_at_once_in_the_order_of_their_lines(edited):
    file = edited(
        ("max: [0.7, 0.5, 0.6]", "max: [0.7, 0.5, 0.6]\n      max: [0.7, 0.5, 0.1]"),
        ("radius: 0.04", "radius: wide"),
        ("name: lamp", "name: shelf"),
        ("velocity_scaling: 0.15", "velocity_scaling: 0.5"),
        ("plan_ttl_s: 90", "plan_ttl: 90"),
    )
    with pytest.raises(PolicyError) as caught:
        load_policy(file)
    assert str(pickle.loads(pickle.dumps(caught.value))).splitlines() == [
        f"{file}: invalid policy (5 error(s))",
        "  - workspace.keep_out.shelf.max: duplicate key, first given on line 33. Keep only one (line 34)",
        '  - workspace.keep_out.post.radius: must be a number, not "wide" (line 42)',
        '  - workspace.keep_out.shelf.name: an earlier zone is also called "shelf". Rename one (line 44)',
        "  - motion.default_velocity_scaling: 0.5 is above max_velocity_scaling. Set it to 0.25 or less (line 50)",
        '  - motion.plan_ttl: unknown key. Did you mean "plan_ttl_s"? (line 57)',
    ]


def test_a_misnamed_joint_limit_is_matched_to_the_joint_that_lacks_one(edited, problems):
    lacking, extra = problems(edited(("fr3_joint3: {", "fr3_joint_3: {")))
    assert "no entry for fr3_joint3" in lacking.reason
    assert 'Did you mean "fr3_joint3"?' in extra.reason


def test_the_gripper_group_needs_its_section(sample, problems):
    (problem,) = problems(sample, overrides={"gripper": None})
    assert "needs a `gripper` section" in problem.reason


def test_a_second_document_is_refused_and_not_ignored(edited, problems, line_of):
    file = edited(("approval:", "---\napproval:"))
    (problem,) = problems(file)
    assert "second YAML document" in problem.reason
    assert problem.line == line_of(file, "approval:")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "  # 安全 предел حد 🦾\n").encode(),
        lambda text: text.replace("\n", "  \n\n").rstrip().encode(),
        lambda text: f"%YAML 1.2\n---\n{text}...\n".encode(),
        lambda text: f"---\n{text}---\n".encode(),
        lambda text: text.replace("0.005", "5e-3").replace("0.25", ".25").replace("20.0", "+20").encode(),
        lambda text: text.replace("true", "yes").replace("null", "~").replace(": 480", ": 480.0").encode(),
        lambda text: (
            text.replace("joint3: {", "joint3: &wide {")
            .replace("{min: -2.5, max: 2.5, max_velocity: 2.5}", "{max_velocity: 2.5, <<: *wide}")
            .encode()
        ),
    ],
    ids=["bom", "utf-16", "crlf", "scripts", "spaces", "markers", "last-dashes", "numbers", "words", "merge"],
)
def test_a_policy_as_people_save_it_loads_like_a_clean_one(sample, tmp_path, save):
    (tmp_path / "saved.yaml").write_bytes(save(sample.read_text()))
    assert load_policy(tmp_path / "saved.yaml") == load_policy(sample)


def test_a_name_may_be_in_any_script(edited):
    name = "ربات\u200cها 机械臂"  # noqa: RUF001
    assert load_policy(edited(("name: bench", f"name: {name}"))).robot.name == name


def test_no_means_false(edited):
    assert load_policy(edited(("dry_run: true", "dry_run: no"))).dry_run is False


def test_a_list_or_section_left_blank_is_empty(sample, edited):
    text = sample.read_text()
    zones, ros2 = text[text.index("    - name: shelf") : text.index("motion:\n")], text[text.index("  namespace") :]
    policy = load_policy(edited((zones, ""), (ros2, ""), ("    execute_plan: 6\n", "")))
    assert (policy.workspace.keep_out, policy.rate_limits.per_tool, policy.ros2.namespace) == ((), {}, "")


def test_the_urdf_path_is_relative_to_the_policy_and_not_to_the_working_folder(edited, tmp_path):
    (tmp_path / "arm.urdf").touch()
    assert load_policy(edited(("urdf: null", "urdf: arm.urdf"))).robot.urdf == tmp_path.resolve() / "arm.urdf"


def laughs(merge):
    pattern = "a{n}: &a{n} {{<<: [{items}]}}\n" if merge else "a{n}: &a{n} [{items}]\n"
    levels = (pattern.format(n=n, items=", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 13))
    return ("a0: &a0 {x: 1}\n" + "".join(levels)).encode()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (laughs(merge=False), "aliases are expanded"),
        (laughs(merge=True), "aliases are expanded"),
        (b"a: &a [*a]", "aliases are expanded"),
        (b"a: &a {<<: *a}", "aliases are expanded"),
        (b"[" * 100_000, "nested more than"),
        (b"# padding\n" * 30_000, "larger than 256 KiB"),
        ("version: 1\n# größe\n".encode("cp1252"), "Save it as UTF-8"),
        (b"- robot\n", "must be a YAML mapping"),
        (b'a: "\\UFFFFFFFF"', "not valid YAML"),
    ],
    ids=["aliases", "merges", "loop", "merge-loop", "deep", "large", "cp1252", "list", "escape"],
)
def test_a_file_that_cannot_be_a_policy_is_refused_with_the_cause(tmp_path, problems, content, words):
    (tmp_path / "odd.yaml").write_bytes(content)
    (problem,) = problems(tmp_path / "odd.yaml")
    assert words in problem.reason


def test_a_missing_file_or_a_folder_is_a_policy_error(tmp_path, problems):
    assert "No such file" in problems(tmp_path / "absent.yaml")[0].reason
    assert "directory" in problems(tmp_path)[0].reason


def test_an_empty_file_lists_the_sections_that_it_needs(tmp_path, problems):
    (tmp_path / "empty.yaml").touch()
    assert [problem.path for problem in problems(tmp_path / "empty.yaml")] == ["robot", "workspace", "motion", "force"]


def test_random_damage_gives_a_policy_or_a_printable_policy_error(sample, tmp_path):
    rng = random.Random(1)
    junk = ["", "[]", "{}", "[[]]", "[{}]", "{a: 1}", "1", "x", "null", "true", "[1, x]", "9" * 400, '"\\e\\ud800"']
    refusals = []
    for _ in range(120):
        lines = sample.read_text().splitlines()
        for index in rng.sample(range(len(lines) - 9), 3):
            key = lines[index].partition(":")[0]
            indent = len(key) - len(key.lstrip())
            lines[index] = f"{key}: {rng.choice(junk)}"
            for below in range(index + 1, len(lines)):
                if "-" in key or not lines[below].startswith(" " * (indent + 1)):
                    break
                lines[below] = "#"
        (tmp_path / "damaged.yaml").write_text("\n".join(lines))
        try:
            load_policy(tmp_path / "damaged.yaml")
        except PolicyError as error:
            refusals.append(error)
    assert len(refusals) > 100
    for error in refusals:
        assert all(line.isprintable() for line in str(error).split("\n"))
        assert all(problem.line for problem in error.problems)
