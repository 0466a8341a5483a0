"""The table of the envelope's rules. Every violation is made from its entry here, by `report`."""

from typing import Any, Literal, NamedTuple

from armguard_mcp.contract.shapes import Violation


class Rule(NamedTuple):
    """One violation code.

    Attributes:
        severity: A hard violation rejects a plan, and a soft one asks for approval.
        source: The one function in this package that reports it, as `module.function`.
        soft_without: The policy key without which the rule is soft.
        enforced: Mutation tests clear this in a copy of the source, to show that some test needs the rule.
    """

    code: str
    severity: Literal["hard", "soft"]
    source: str
    soft_without: str | None = None
    enforced: bool = True


RULES = {
    rule.code: rule
    for rule in (
        Rule("MALFORMED_TRAJECTORY", "hard", "form.malformed"),
        Rule("UNKNOWN_JOINT", "hard", "envelope.Envelope._unknown_joints"),
        Rule("DURATION", "hard", "form.duration_violations"),
        Rule("JOINT_LIMIT", "hard", "joints.JointRules._limit_violations"),
        Rule("WORKSPACE", "hard", "workspace.WorkspaceRules._violations"),
        Rule("KEEP_OUT", "hard", "collisions.too_close"),
        Rule("FLOOR", "hard", "collisions.too_close"),
        Rule("OBJECT_COLLISION", "hard", "collisions.too_close"),
        Rule("SELF_COLLISION", "hard", "collisions._self_collision"),
        Rule("CHECK_BUDGET", "hard", "envelope._over_budget"),
        Rule("STEP_TOO_LARGE", "hard", "joints.JointRules.travel"),
        Rule("CARTESIAN_STEP_TOO_LARGE", "hard", "workspace.WorkspaceRules.length"),
        Rule("VELOCITY", "hard", "speed._over_a_joint_cap"),
        Rule("ACCELERATION", "hard", "speed._over_a_joint_cap"),
        Rule("TCP_SPEED", "hard", "speed._over_the_cap"),
        Rule("LOCAL_SPEED", "hard", "speed._too_fast_here"),
        Rule("IMPACT", "hard", "speed.SpeedRules._impact"),
        Rule("TILT_LIMIT", "hard", "risks.tilt"),
        Rule("OFF_SUPPORT", "hard", "pushes.support_violations"),
        Rule("UNSTEADY_PUSH", "hard", "pushes.steadiness_violations"),
        Rule("NEAR_SINGULARITY", "hard", "singularity.SingularityRule.breaches", "force.require_wrench"),
        Rule("NEAR_JOINT_LIMIT", "soft", "joints.JointRules.goal_violations"),
        Rule("LARGE_MOTION", "soft", "joints.JointRules.travel"),
        Rule("LONG_SWEEP", "soft", "joints.JointRules.sweep_violations"),
        Rule("NEAR_PEOPLE", "soft", "risks.people_violations"),
        Rule("LOAD_TILT", "soft", "risks.tilt"),
        Rule("PAST_COLLISION", "soft", "risks.hit_violations"),
        Rule("DROP", "soft", "handling.drop_violations"),
        Rule("ESCAPE", "soft", "envelope.Envelope._excuse_escape"),
    )
}


def report(code: str, message: str, *, softened: bool = False, **detail: Any) -> list[Violation]:
    """A rule's violation, as a list of one. `softened` says that the policy lacks the rule's `soft_without` key."""
    rule = RULES[code]
    severity = "soft" if softened and rule.soft_without else rule.severity
    return [Violation(code=rule.code, severity=severity, message=message, detail=detail)] if rule.enforced else []
