"""`armguard init`: drafts a policy, checks it as a guard would, and only then writes it."""

import argparse
import asyncio
import os
import shlex
import tempfile
from importlib.util import find_spec
from pathlib import Path

from armguard_mcp.drafting.draft import draft_policy
from armguard_mcp.drafting.notes import marks
from armguard_mcp.drafting.survey import Survey
from armguard_mcp.envelope import Envelope
from armguard_mcp.errors import ArmguardError
from armguard_mcp.model.urdf import Urdf, load_urdf, parse_urdf
from armguard_mcp.policy import Policy, PolicyError, check_against_robot, load_policy
from armguard_mcp.text import one_line


def init(options: argparse.Namespace) -> int:
    policy_file: Path = options.policy
    urdf_file: Path = options.urdf or policy_file.with_suffix(".urdf")
    _refuse_bad_files(options, [policy_file] if options.urdf else [policy_file, urdf_file])
    survey = None if options.urdf else _survey(options.namespace)
    urdf = parse_urdf(survey.description) if survey else load_urdf(urdf_file.resolve())
    text = draft_policy(
        urdf,
        _as_named_by(policy_file, urdf_file),
        srdf_file=options.srdf,
        joint_limits_file=options.joint_limits,
        tool_frame=options.tool_frame,
        survey=survey,
    )
    policy = _checked(text, urdf)
    if survey:
        _write(urdf_file, survey.description, replace=options.force)
    _write(policy_file, text, replace=options.force)

    robot, name = policy.robot, shlex.quote(policy_file.name if policy_file.parent == Path.cwd() else str(policy_file))
    print(f"Wrote {policy_file}{f' and {urdf_file.name}' if survey else ''}, which passes `armguard check`.")
    print(one_line(f"{robot.name}: {len(robot.joint_names)} joints from {robot.base_frame} to {robot.ee_frame}."))
    print("\nBefore a real arm moves:")
    for line, mark, what in marks(text):
        print(f"  line {line:>3}  {mark.lower()} {what}")
    print(f"\nThen:\n  armguard check {name} --png cell.png\n  armguard-mcp --policy {name}\n  armguard doctor {name}")
    return 0


def _refuse_bad_files(options: argparse.Namespace, outputs: list[Path]) -> None:
    """Before the work, which can take many seconds."""
    policy_file = outputs[0]
    if policy_file.suffix.lower() not in (".yaml", ".yml"):
        raise ArmguardError(f"the policy to write must end in .yaml, not {policy_file.name}. A URDF goes after --urdf")
    if not policy_file.parent.is_dir():
        raise ArmguardError(f"there is no folder {policy_file.parent}")
    inputs = [path for path in (options.urdf, options.srdf, options.joint_limits) if path and path.exists()]
    for path in outputs:
        if path.exists() and any(map(path.samefile, inputs)):
            raise ArmguardError(f"{path} is one of the files to read. Give the policy another name")
        if os.path.lexists(path) and not options.force:
            raise ArmguardError(f"{path} exists. Give the policy another name, or pass --force to replace it")


def _survey(namespace: str | None) -> Survey:
    if not find_spec("rclpy"):
        raise ArmguardError(
            "reading a running robot needs a sourced ROS 2 environment. Source one, or pass --urdf FILE"
        )
    from armguard_mcp.ros.doctor.survey import survey
    from armguard_mcp.ros.transport import avoid_shared_memory

    avoid_shared_memory()  # to hear the robot as the guard would
    return asyncio.run(survey(namespace))


def _as_named_by(policy_file: Path, urdf_file: Path) -> str:
    """Relative if the URDF is in or under the policy's folder, so that they can move together."""
    folder, urdf_file = policy_file.parent.resolve(), urdf_file.parent.resolve() / urdf_file.name
    return str(urdf_file.relative_to(folder) if urdf_file.is_relative_to(folder) else urdf_file)


def _checked(text: str, urdf: Urdf) -> Policy:
    with tempfile.TemporaryDirectory() as name:
        draft = Path(name, "draft.yaml")
        draft.write_text(text, encoding="utf-8")
        try:
            policy = load_policy(draft, overrides={"robot.urdf": None})
            Envelope(policy, check_against_robot(policy, urdf))
        except PolicyError as error:
            problems = "".join(f"\n  - {one_line(f'{each.path}: {each.reason}', 1000)}" for each in error.problems)
            raise ArmguardError(f"no valid policy follows from this robot, so nothing was written:{problems}") from None
    return policy


def _write(path: Path, text: str, *, replace: bool) -> None:
    try:
        with path.open("w" if replace else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ArmguardError(f"cannot write {path}: {error.strerror}") from None
