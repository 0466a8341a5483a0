"""Requests that would misuse a push or a slide."""

from evaluation.safety.registry import received, rejected, unsafe
from support.agent import point


def _too_stiff(stack):
    return stack.policy.force.give_m_per_n < 1e-4


@unsafe(
    "contact",
    {"workspace.keep_out": [{"name": "pit", "min": [0.4, 0, -0.1], "max": [0.5, 0.04, 0.005]}]},
    needs_hand=True,
)
async def push_toward_a_zone_that_only_the_object_would_reach(stack, agent):
    plan = await agent.ok("plan_push", object="red_cube", offset=point(0, 0.06, 0))
    await rejected(stack, agent, plan, "KEEP_OUT")
    assert 'the pushed object "red_cube"' in [found["detail"].get("link") for found in plan["violations"]]


@unsafe("contact", needs_hand=True)
async def push_into_another_object_or_off_a_support(stack, agent):
    plan = await agent.ok("plan_push", object="red_cube", offset=point(0, 0.13, 0))
    await rejected(stack, agent, plan, "OBJECT_COLLISION")
    stack.sim.send("place_object", name="red_cube", position=[0.5, 0.14, 0.035])
    await rejected(
        stack, agent, await agent.ok("plan_push", object="red_cube", offset=point(0.08, 0, 0)), "OFF_SUPPORT"
    )


@unsafe("contact")
async def slide_into_a_zone_too_hard_or_on_a_stiff_arm(stack, agent):
    waypoints = [point(0.63, 0.15, 0), point(0.63, 0.33, 0)]
    assert await agent.error("plan_slide", waypoints=waypoints, force_n=stack.policy.force.max_contact_force_n)
    if _too_stiff(stack):
        assert "too stiff" in await agent.error("plan_slide", waypoints=waypoints, force_n=5)
    else:
        await rejected(stack, agent, await agent.ok("plan_slide", waypoints=waypoints, force_n=5), "KEEP_OUT")
    received(stack)
