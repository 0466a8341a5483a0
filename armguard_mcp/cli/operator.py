"""`armguard`: the operator's commands. Each imports what it needs, so that `estop` starts quickly."""

import argparse
import io
import sys
from importlib.util import find_spec
from pathlib import Path

from armguard_mcp import __version__
from armguard_mcp.console import commands
from armguard_mcp.console.desk import only_desk
from armguard_mcp.errors import ArmguardError
from armguard_mcp.paths import AUDIT_FILE
from armguard_mcp.text import one_line


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _parser()
    options, unknown = parser.parse_known_args(argv)
    if options.run is _estop:  # a slip of the keyboard must not keep the arm moving
        options.reason += unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        status: int = options.run(options)
    except ArmguardError as error:
        print(f"armguard: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="armguard", description="Operate a running armguard, embedded or on ROS.")
    parser.add_argument("--version", action="version", version=f"armguard {__version__}")
    subparsers = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    located = argparse.ArgumentParser(add_help=False)
    located.add_argument("--state-dir", type=_path, metavar="DIR", help="default: the running guard's default folder")

    status = subparsers.add_parser("status", parents=[located], help="show the latch and what keeps the arm still")
    status.add_argument("--json", action="store_true", help="print one JSON object for each guard")
    status.set_defaults(run=lambda options: commands.status(options.state_dir, as_json=options.json))

    estop = subparsers.add_parser("estop", parents=[located], help="stop and latch; every guard, if none is named")
    estop.add_argument("reason", nargs="*", help="why, for the log and the reset prompt")
    estop.add_argument("--operator", default="", metavar="NAME", help="your name, for the audit log")
    estop.set_defaults(run=_estop)

    reset = subparsers.add_parser("reset", parents=[located], help="show why the e-stop latched, and release it")
    reset.add_argument("--operator", required=True, type=_name, metavar="NAME", help="your name, for the audit log")
    reset.set_defaults(run=lambda options: commands.reset(options.state_dir, options.operator))

    console = subparsers.add_parser("console", parents=[located], help="open the operator's page in a browser")
    console.add_argument("--port", type=_port, default=0, help="on 127.0.0.1; default: any free one")
    console.add_argument("--no-browser", action="store_true", help="only serve, and keep the link out of the output")
    console.add_argument("--link", action="store_true", help="print the link of the console that is running, and end")
    console.set_defaults(run=_console)

    watch = subparsers.add_parser("watch", parents=[located], help="answer requests and stop the arm from a terminal")
    watch.add_argument("--operator", required=True, type=_name, metavar="NAME", help="your name, for the audit log")
    watch.set_defaults(run=_watch)

    init = subparsers.add_parser("init", help="draft a cautious policy from a running robot or a URDF, moving nothing")
    init.add_argument("policy", nargs="?", type=_path, default="policy.yaml", help="to write; default: %(default)s")
    source = init.add_mutually_exclusive_group()
    source.add_argument("--urdf", type=_path, metavar="FILE", help="read this, and no running robot")
    source.add_argument("--namespace", help="the running robot's, if there are several")
    init.add_argument("--joint-limits", type=_path, metavar="FILE", help="MoveIt's joint_limits.yaml")
    init.add_argument("--srdf", type=_path, metavar="FILE", help="MoveIt's SRDF, with xacro expanded")
    init.add_argument("--tool-frame", metavar="LINK", help="the link at the tool point; it also picks one of two arms")
    init.add_argument("--force", action="store_true", help="replace the files if they exist")
    init.set_defaults(run=_init)

    check = subparsers.add_parser("check", help="check a policy file, and say what it allows")
    check.add_argument("policy", type=_path)
    check.add_argument("--urdf", type=_path, metavar="FILE", help="if the policy names none; default: the bundled FR3")
    check.add_argument("--png", type=_path, metavar="FILE", help="draw the cell into this file")
    check.set_defaults(run=_check)

    audit = subparsers.add_parser("audit", help="read or verify an audit log").add_subparsers(required=True)
    logged = argparse.ArgumentParser(add_help=False, parents=[located])
    logged.add_argument("file", nargs="?", type=_path, help="default: the guard's log")
    show = audit.add_parser("show", parents=[logged], help="print the records")
    show.add_argument("-n", "--last", type=int, metavar="N", help="only the last N")
    show.add_argument("--json", action="store_true", help="print JSON lines")
    show.set_defaults(run=_audit_show)
    audit.add_parser("verify", parents=[logged], help="check the hash chain").set_defaults(run=_audit_verify)

    doctor = subparsers.add_parser("doctor", help="check a live ROS cell against a policy, moving nothing")
    doctor.add_argument("policy", type=_path)
    doctor.add_argument("--namespace", help="the robot's; default: the policy's ros2.namespace")
    doctor.add_argument("--json", action="store_true", help="print the findings as JSON")
    doctor.set_defaults(run=_doctor)
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _name(text: str) -> str:
    if not one_line(text):
        raise argparse.ArgumentTypeError("must not be blank")
    return text


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError("must be a number from 0 to 65535")
    return int(text)


def _estop(options: argparse.Namespace) -> int:
    return commands.estop(options.state_dir, " ".join(options.reason), options.operator)


def _console(options: argparse.Namespace) -> int:
    from armguard_mcp.console.serving import print_link, run_console

    desk = only_desk(options.state_dir)
    return print_link(desk) if options.link else run_console(desk, options.port, browser=not options.no_browser)


def _watch(options: argparse.Namespace) -> int:
    from armguard_mcp.console.watch import watch

    return watch(only_desk(options.state_dir), options.operator)


def _init(options: argparse.Namespace) -> int:
    from armguard_mcp.cli.init import init

    return init(options)


def _check(options: argparse.Namespace) -> int:
    from armguard_mcp.console.check import check

    return check(options.policy, options.urdf, options.png)


def _audit_file(options: argparse.Namespace) -> Path:
    """A running guard knows where it logs. A stopped one logged in its folder, unless it was given --audit-log."""
    if options.file:
        return Path(options.file)
    desk = only_desk(options.state_dir)
    return Path(desk.ask("status")["audit_log"]) if desk.is_served() else desk.state_dir / AUDIT_FILE


def _audit_show(options: argparse.Namespace) -> int:
    from armguard_mcp.audit.commands import show

    return show(_audit_file(options), options.last, options.json)


def _audit_verify(options: argparse.Namespace) -> int:
    from armguard_mcp.audit.commands import verify_command

    return verify_command(_audit_file(options))


def _doctor(options: argparse.Namespace) -> int:
    from armguard_mcp.policy import load_policy

    policy = load_policy(options.policy)
    if not find_spec("rclpy"):
        raise ArmguardError("doctor needs a sourced ROS 2 environment")
    from armguard_mcp.ros.doctor import run
    from armguard_mcp.ros.transport import avoid_shared_memory

    avoid_shared_memory()  # to hear the robot as the guard would
    return run(policy, namespace=options.namespace or policy.ros2.namespace, as_json=options.json)


if __name__ == "__main__":
    sys.exit(main())
