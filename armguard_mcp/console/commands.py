"""`armguard status`, `estop`, `reset`, `end-job`, `forget-collisions` and `forget-objects`."""

import json
import sys
import termios
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from armguard_mcp.console.desk import Desk, find_desks, idle_desks, only_desk
from armguard_mcp.errors import ArmguardError
from armguard_mcp.pending_stops import leave_stop
from armguard_mcp.text import one_line, quoted

UNCONFIRMED = "THE STOP IS UNCONFIRMED: use the hardware stop"
_WHO = {"server": "the guard", "operator": "an operator", "agent": "the agent"}
_OWN_WORK = ("arm", "fingers", "maintenance")


def status(state_dir: Path | None, *, as_json: bool) -> int:
    for desk in find_desks(state_dir):
        reply = desk.ask("status")
        print(json.dumps(reply | {"state_dir": str(desk.state_dir)}) if as_json else describe_status(desk, reply))
    return 0


def estop(state_dir: Path | None, reason: str, operator: str) -> int:
    """In doubt the arm stops, so with no folder named this stops every guard, and none waits for another."""

    def stop(desk: Desk) -> bool:
        try:
            print(describe_status(desk, desk.estop(one_line(reason), one_line(operator))))
        except ArmguardError as error:
            print(f"armguard: {error}. {UNCONFIRMED}", file=sys.stderr)
            return False
        return True

    idle = [] if state_dir else idle_desks()
    try:
        desks = find_desks(state_dir)
        with ThreadPoolExecutor(len(desks)) as threads:
            return 0 if all(list(threads.map(stop, desks))) else 2
    except ArmguardError as error:
        raise ArmguardError(f"{error}. {UNCONFIRMED}") from None
    finally:
        for desk in idle:  # one of them may be about to restart
            print(f"armguard: no guard runs. {leave_stop(desk.state_dir, reason, operator)}", file=sys.stderr)


def reset(state_dir: Path | None, operator: str) -> int:
    desk = only_desk(state_dir)
    prompt = desk.ask("reset_prompt")
    if prompt["text"] is None:
        print("The e-stop is not latched.")
        return 0
    print(harmless_lines(prompt["text"]))
    if not _confirmed("reset"):
        print("Not reset.")
        return 1
    print(describe_status(desk, desk.ask("reset", estop_event=prompt["estop_event"], operator=one_line(operator))))
    return 0


def end_job(state_dir: Path | None, operator: str) -> int:
    """Like a stop, it needs no name and no confirmation."""
    desk = only_desk(state_dir)
    had_job = desk.ask("status")["job"]
    reply = desk.ask("end_job", operator=one_line(operator))
    print(f"The job is ended.\n{describe_status(desk, reply)}" if had_job else "No job is running.")
    return 0


def forget_collisions(state_dir: Path | None, operator: str) -> int:
    desk = only_desk(state_dir)
    seen = desk.ask("status")["safety"]["past_collisions"]
    outcome = "plans may pass there unasked. Check that each place is clear"
    return _forget(desk, "collision", "The arm has hit something at:", seen, outcome, operator)


def forget_objects(state_dir: Path | None, operator: str) -> int:
    desk = only_desk(state_dir)
    seen = desk.ask("remembered_objects")["objects"]
    outcome = "the guard goes by the scene alone. Check that the cell is as the scene lists it"
    return _forget(desk, "object", "Beside the scene, the guard remembers:", seen, outcome, operator)


def _forget(desk: Desk, kind: str, heading: str, seen: list[str], outcome: str, operator: str) -> int:
    if not seen:
        print(f"No {kind} is remembered.")
        return 0
    print(heading, *(f"  {one_line(text)}" for text in seen), f"Once these are forgotten, {outcome}.", sep="\n")
    if not _confirmed("forget them"):
        print("Not forgotten.")
        return 1
    desk.ask(f"forget_{kind}s", seen=seen, operator=one_line(operator))
    print(f"{len(seen)} {kind}(s) forgotten.")
    return 0


def _confirmed(what: str) -> bool:
    if not sys.stdin.isatty():
        raise ArmguardError(f"to {what}, `yes` must be typed at a terminal, and standard input is not one")
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # a yes typed ahead was not for what was just shown
    print(f"Type yes to {what}: ", end="", flush=True)
    return sys.stdin.readline().strip() == "yes"


def harmless_lines(text: str) -> str:
    """Return a prompt whole, with nothing in it that a terminal would obey."""
    return "\n".join(one_line(line, len(line)) for line in text.split("\n"))


def describe_status(desk: Desk, reply: dict[str, Any]) -> str:
    safety, job = reply["safety"], reply["job"]
    latch = "not latched"
    if safety["estopped"]:
        source = "agent (unverified)" if safety["reason_source"] == "agent" else safety["reason_source"]
        latch = f"LATCHED since {safety['estopped_at']} (event #{safety['estop_event']}), "
        latch += f"by the {source}: {quoted(safety['reason'], 500)}"
    running = list(zip(reply["running_kinds"], safety["running"], strict=True))
    rows = [
        ("guard", safety["guard_state"] + (", dry run" if safety["dry_run"] else "")),
        ("e-stop", latch),
        ("stopped by", ", then ".join(_WHO[who] for who in reply["stopped_by"]) if reply["stopped_by"][1:] else None),
        *(("motion", f"{text} is running" if kind in _OWN_WORK else text) for kind, text in running),
        ("motion", None if running else "none" if reply["joints_fresh"] else "UNKNOWN: no fresh joint states"),
        ("controller", "{name} is {state}".format_map(reply["controller"])),
        ("hand", reply["hand"]),
        ("scene", reply["scene"]),
        *(
            ("approved", f"request {each['number']} ({each['tool']}) is unused, and the agent may still run it")
            for each in reply["unused_approvals"]
        ),
        ("job", safety["job"]),
        ("job (unverified)", job and f"{quoted(job['summary'], 200)}, says the client {quoted(job['client'])}"),
        *(("past collision", text) for text in safety["past_collisions"]),
        ("last motion", reply["last_result"]),
        ("speed override", f"{safety['speed_override']:g}" if safety["speed_override"] < 1 else None),
        (
            "approval",
            "every motion asks, since one was declined or awaits its answer" if safety["every_motion_asks"] else None,
        ),
        ("moved by others", safety["uncommanded_motion_at"]),
        *(("outside envelope", text) for text in safety["outside_envelope"]),
        ("overload", safety["overload"]),
        ("watched", ", ".join(safety["watched"])),
        *(("not watched", text) for text in safety["not_watched"]),
        *(("problem", text) for text in safety["problems"]),
        ("not recorded", reply["recording_problem"]),
    ]
    title = f"{one_line(reply['robot'])} ({'simulated' if safety['simulated'] else 'REAL ROBOT'}) in {desk.state_dir}"
    return "\n".join([title, *(f"  {name + ':':<18}{one_line(text, 1000)}" for name, text in rows if text)])
