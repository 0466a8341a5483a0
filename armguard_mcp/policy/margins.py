"""How far the arm keeps from each thing, and how its speed falls as it comes near."""

from armguard_mcp.policy.schema import Policy
from armguard_mcp.policy.zones import KeepOut

CREEP_MPS = 0.05
"""A link may always move this fast. At that speed it strays and stops within half of the default margin."""
_DEFAULT_MARGIN_M = 0.01
# Near people a link is never faster than would bring it to the margin in this time.
_PEOPLE_LEAD_S = 1.0


def object_margin_m(policy: Policy) -> float:
    """The margin of objects, the floor and touchable zones."""
    given_m = policy.workspace.object_margin_m
    return min(policy.workspace.margin_m, _DEFAULT_MARGIN_M) if given_m is None else given_m


def zone_margin_m(policy: Policy, zone: KeepOut) -> float:
    """The least distance from any link to a zone."""
    unset_m = object_margin_m(policy) if zone.name in policy.workspace.touchable else policy.workspace.margin_m
    margin_m = unset_m if zone.margin_m is None else zone.margin_m
    # A stop holds the measured position, so an arm that is stopped under a push gives way a second time.
    return max(margin_m, _DEFAULT_MARGIN_M + 2 * give_m(policy)) if zone.people else margin_m


def give_m(policy: Policy) -> float:
    """How far a push can move the arm without passing the force limit."""
    return policy.force.give_m_per_n * policy.force.max_contact_force_n


def lead_s(policy: Policy, *, people: bool = False) -> float:
    """The clearance that a link needs beyond a margin, for each m/s that it moves faster than `CREEP_MPS`."""
    own_s = policy.motion.tracking_error_s + policy.motion.stopping_time_s
    return max(own_s, _PEOPLE_LEAD_S) if people else own_s
