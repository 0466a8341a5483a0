"""A call that waits for the operator, through the MCP server."""

import asyncio

import mcp_types as types
import pytest

from armguard_mcp.gateway.server import build_server
from support.agent import LEGACY, MODERN, Human, agent_on, eventually
from support.bench import Bench

pytestmark = pytest.mark.anyio


@pytest.fixture
async def bench(tmp_path):
    async with Bench(tmp_path).running() as bench:
        with bench.kernel.approvals.operator_attached():
            yield bench


@pytest.mark.parametrize("mode", [LEGACY, MODERN])
async def test_a_client_without_forms_hears_progress_until_the_operator_approves(bench, mode):
    heard = []

    async def on_progress(value, _total, message):
        heard.append((value, message))

    async with agent_on(build_server(bench.guard), None, mode) as agent:
        arguments = {"plan_id": (await agent.plan_joint(0, 0.85))["plan_id"]}
        call = asyncio.ensure_future(agent.client.call_tool("execute_plan", arguments, None, on_progress))
        await eventually(lambda: heard)
        assert heard[0][1] == "waiting for the operator's approval" and bench.received() == []
        (prompt,) = bench.kernel.approvals.open_prompts()
        bench.kernel.approvals.answer_as_operator(prompt.challenge_id, approve=True, operator="tester")
        assert (await call).structured_content["status"] == "completed"
    values = [value for value, _ in heard]
    assert values == sorted(set(values)) and len(bench.received()) == 1


async def test_the_operator_can_answer_for_a_client_that_never_shows_its_form(bench):
    async with agent_on(build_server(bench.guard), Human(meanwhile=asyncio.Event().wait), LEGACY) as agent:
        call = agent.start("execute_plan", plan_id=(await agent.plan_joint(0, 0.85))["plan_id"])
        await eventually(lambda: agent.human.prompts)
        (prompt,) = bench.kernel.approvals.open_prompts()
        bench.kernel.approvals.answer_as_operator(prompt.challenge_id, approve=True, operator="tester")
        assert (await call).structured_content["approval"] == "human"


@pytest.mark.parametrize("mode", [LEGACY, MODERN])
async def test_a_form_that_the_client_dismisses_leaves_the_answer_to_the_operator(bench, mode):
    async with agent_on(build_server(bench.guard), Human(types.ElicitResult(action="cancel")), mode) as agent:
        call = agent.start("execute_plan", plan_id=(await agent.plan_joint(0, 0.85))["plan_id"])
        (prompt,) = await eventually(lambda: [p for p in bench.kernel.approvals.open_prompts() if p.client_dismissed])
        assert bench.received() == []
        bench.kernel.approvals.answer_as_operator(prompt.challenge_id, approve=True, operator="tester")
        assert (await call).structured_content["approval"] == "human"
    assert len(agent.human.prompts) == len(bench.received()) == 1


async def test_a_call_that_nobody_answers_returns_and_leaves_the_request_open(bench, monkeypatch):
    monkeypatch.setattr("armguard_mcp.guard.safety.approvals.OPERATOR_WAIT_S", 0.05)
    async with agent_on(build_server(bench.guard)) as agent:
        plan = await agent.plan_joint(0, 0.85)
        for _ in range(2):
            assert (await agent.refused(plan)).startswith("pending: no answer yet")
    assert len(bench.kernel.approvals.open_prompts()) == 1 and bench.received() == []
