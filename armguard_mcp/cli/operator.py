"""`armguard`: the operator's commands. Each imports what it needs, so that `estop` starts quickly."""

import argparse
import io
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from armguard_mcp import __version__
from armguard_mcp.console import commands
from armguard_mcp.console.desk import Desk, only_desk, only_desk_ever
from armguard_mcp.errors import ArmguardError
from armguard_mcp.text import one_line

if TYPE_CHECKING:
    from armguard_mcp.audit.selection import Period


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

    end_job = subparsers.add_parser("end-job", parents=[located], help="end the approved job, and stop what it runs")
    end_job.add_argument("--operator", default="", metavar="NAME", help="your name, for the audit log")
    end_job.set_defaults(run=lambda options: commands.end_job(options.state_dir, options.operator))

    forget = subparsers.add_parser(
        "forget-collisions", parents=[located], help="show where the arm hit, and clear that"
    )
    forget.add_argument("--operator", required=True, type=_name, metavar="NAME", help="your name, for the audit log")
    forget.set_defaults(run=lambda options: commands.forget_collisions(options.state_dir, options.operator))

    objects = subparsers.add_parser(
        "forget-objects", parents=[located], help="show the objects that were moved or declared, and clear them"
    )
    objects.add_argument("--operator", required=True, type=_name, metavar="NAME", help="your name, for the audit log")
    objects.set_defaults(run=lambda options: commands.forget_objects(options.state_dir, options.operator))

    console = subparsers.add_parser("console", parents=[located], help="open the operator's page in a browser")
    console.add_argument("--port", type=_port, default=0, help="on 127.0.0.1; default: any free one")
    console.add_argument("--no-browser", action="store_true", help="only serve, and keep the link out of the output")
    console.add_argument("--link", action="store_true", help="print the link of the console that is running, and end")
    console.add_argument("--audit-log", type=_path, metavar="FILE", help="to play motions from, if it is elsewhere")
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

    timed = argparse.ArgumentParser(add_help=False)
    timed.add_argument("--since", metavar="TIME", help="in UTC, as in 2027-01-31T14:30; or 2h, 7d, today, yesterday")
    timed.add_argument("--until", metavar="TIME", help="the same; all of the day or minute that it names is included")

    check = subparsers.add_parser("check", parents=[timed], help="check a policy file, and say what it allows")
    check.add_argument("policy", type=_path)
    check.add_argument("--urdf", type=_path, metavar="FILE", help="if the policy names none; default: the bundled FR3")
    check.add_argument("--png", type=_path, metavar="FILE", help="draw the cell into this file")
    check.add_argument(
        "--against", type=_path, metavar="STATE_DIR", help="also judge the motions recorded there, or beside this log"
    )
    check.set_defaults(run=_check)

    audit = subparsers.add_parser("audit", help="read, verify or export the audit log and its recordings")
    views = audit.add_subparsers(required=True)
    logged = argparse.ArgumentParser(add_help=False, parents=[located])
    logged.add_argument("file", nargs="?", type=_path, help="a log, or its state folder; default: the guard's")
    show = views.add_parser("show", parents=[logged, timed], help="print the records")
    show.add_argument("--tool", action="append", default=[], metavar="NAME", help="only this tool's; may be repeated")
    show.add_argument("--client", metavar="TEXT", help="only those of a client whose name holds this text")
    show.add_argument("-n", "--last", type=int, metavar="N", help="only the last N")
    show.add_argument("--json", action="store_true", help="print JSON lines")
    show.set_defaults(run=_audit_show)
    summary = views.add_parser("summary", parents=[logged, timed], help="tell what happened, in a screen")
    summary.set_defaults(run=_audit_summary)
    verify = views.add_parser("verify", parents=[logged], help="check the hash chain, and the recordings against it")
    verify.add_argument("--log-only", action="store_true", help="for a copy of the log without its recordings")
    verify.set_defaults(run=_audit_verify)
    export = views.add_parser("export", parents=[logged, timed], help="write one file for Foxglove or ros2 bag")
    export.add_argument("--mcap", required=True, type=_path, metavar="FILE", help="the file to write")
    export.add_argument("--force", action="store_true", help="replace it if it exists")
    export.set_defaults(run=_audit_export)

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

    desk = only_desk_ever(options.state_dir)
    if options.link:
        return print_link(desk)
    return run_console(desk, options.port, options.audit_log, browser=not options.no_browser)


def _watch(options: argparse.Namespace) -> int:
    from armguard_mcp.console.watch import watch

    return watch(only_desk(options.state_dir), options.operator)


def _init(options: argparse.Namespace) -> int:
    from armguard_mcp.cli.init import init

    return init(options)


def _check(options: argparse.Namespace) -> int:
    from armguard_mcp.console.check import check

    if options.against is None:
        if options.since or options.until:
            raise ArmguardError("--since and --until choose among recorded motions, so they need --against")
        return check(options.policy, options.urdf, options.png)
    from armguard_mcp.console.against import Rehearsal

    rehearsal = Rehearsal(options.policy, options.urdf, _log_at(options.against), _period(options))
    return check(options.policy, rehearsal.urdf_file, options.png) or rehearsal.report()


def _log_at(path: Path) -> Path:
    return Desk(path).audit_log() if path.is_dir() else path


def _audit_file(options: argparse.Namespace) -> Path:
    return _log_at(options.file) if options.file else only_desk_ever(options.state_dir).audit_log()


def _period(options: argparse.Namespace) -> "Period":
    from armguard_mcp.audit.selection import Period, parse_time

    since, until = options.since, options.until
    return Period(
        None if since is None else parse_time(since, is_end=False),
        None if until is None else parse_time(until, is_end=True),
    )


def _audit_show(options: argparse.Namespace) -> int:
    from armguard_mcp.audit.commands import show

    return show(_audit_file(options), options.last, options.json, _period(options), options.tool, options.client)


def _audit_summary(options: argparse.Namespace) -> int:
    from armguard_mcp.audit.commands import summary_command

    return summary_command(_audit_file(options), _period(options))


def _audit_verify(options: argparse.Namespace) -> int:
    from armguard_mcp.audit.commands import verify_command

    return verify_command(_audit_file(options), log_only=options.log_only)


def _audit_export(options: argparse.Namespace) -> int:
    from armguard_mcp.console.export import export

    return export(_audit_file(options), options.mcap, _period(options), force=options.force)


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
