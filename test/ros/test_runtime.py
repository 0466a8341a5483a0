"""The bridges between the ROS thread and the asyncio loop, over real DDS."""

import asyncio
import signal
import sys
import threading
from pathlib import Path

import pytest
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import String
from std_srvs.srv import SetBool, Trigger

from armguard_mcp.errors import ArmguardError, Refused, RobotError
from armguard_mcp.ros.runtime import CALLS_IN_FLIGHT, RosRuntime, eventually, send
from support import processes

pytestmark = pytest.mark.anyio


@pytest.fixture
async def runtime(ros_domain):
    async with RosRuntime() as runtime:
        yield runtime


@pytest.fixture
def node(runtime):
    return runtime.add(Node("under_test", context=runtime.context))


async def connected(node, srv_type, name):
    client = node.create_client(srv_type, name)
    assert await eventually(client.service_is_ready, 10)
    return client


async def succeed(_):
    return Trigger.Response(success=True)


async def test_what_must_happen_at_once_does_not_wait_for_a_busy_loop(runtime, node):
    happened = threading.Event()
    runtime.serve(node, Trigger, "stop", succeed, at_once=happened.set)
    send(await connected(node, Trigger, "stop"), Trigger.Request())
    assert happened.wait(10)  # this blocks the loop


async def test_a_deferred_reply_holds_up_no_other_and_reaches_its_own_caller(runtime, node):
    release, threads = asyncio.Event(), set()

    async def handler(request):
        threads.add(threading.current_thread())
        if request.data:
            await release.wait()
        return SetBool.Response(message="slow" if request.data else "quick")

    runtime.serve(node, SetBool, "work", handler)
    client = await connected(node, SetBool, "work")
    slow = asyncio.create_task(runtime.call(client, SetBool.Request(data=True), 10))
    assert await eventually(lambda: threads, 10)
    assert (await runtime.call(client, SetBool.Request(data=False), 10)).message == "quick"
    assert not slow.done()
    release.set()
    assert (await slow).message == "slow"
    assert threads == {threading.current_thread()}


async def test_calls_that_outrun_a_slow_service_are_refused_and_leave_other_lanes_free(runtime, node):
    release, served = asyncio.Event(), []

    async def handler(request):
        served.append(request)
        if request.data:
            await release.wait()
        return SetBool.Response(success=True)

    runtime.serve(node, SetBool, "slow", handler)
    client, slow = await connected(node, SetBool, "slow"), SetBool.Request(data=True)
    ahead = asyncio.gather(*(runtime.call(client, slow, 30, turn_s=0.05) for _ in range(CALLS_IN_FLIGHT)))
    assert await eventually(lambda: len(served) == CALLS_IN_FLIGHT, 10)
    with pytest.raises(Refused, match=r"other calls of /slow were ahead for 0\.05 s"):
        await runtime.call(client, slow, 30, turn_s=0.05)
    assert (await runtime.call(client, SetBool.Request(), 10, "other")).success
    release.set()
    assert all(reply.success for reply in await ahead)
    assert (await runtime.call(client, slow, 10, turn_s=0.05)).success and len(served) == CALLS_IN_FLIGHT + 2


async def test_a_call_with_no_server_fails_by_name_long_before_its_deadline(runtime, node):
    with pytest.raises(RobotError, match=r"no server for /nobody$"):
        await runtime.call(node.create_client(Trigger, "nobody"), Trigger.Request(), 1000)


async def test_a_call_fails_when_its_server_leaves(runtime, node):
    async def leave(_):
        runtime.on_ros_thread(lambda: node.destroy_service(service))
        await asyncio.Future()

    service = runtime.serve(node, Trigger, "leaves", leave)
    with pytest.raises(RobotError, match="/leaves left before it answered"):
        await runtime.call(await connected(node, Trigger, "leaves"), Trigger.Request(), 1000)


async def test_late_cancelled_and_unwanted_replies_leave_nothing_behind(runtime, node):
    release, requests = asyncio.Event(), []

    async def handler(request):
        requests.append(request)
        await release.wait()
        return Trigger.Response(success=True)

    runtime.serve(node, Trigger, "late", handler)
    client = await connected(node, Trigger, "late")
    with pytest.raises(RobotError, match=r"no answer from /late within 0\.05 s"):
        await runtime.call(client, Trigger.Request(), 0.05)
    cancelled = asyncio.create_task(runtime.call(client, Trigger.Request(), 10))
    send(client, Trigger.Request())
    assert await eventually(lambda: len(requests) == 3, 10)
    cancelled.cancel()
    await asyncio.wait([cancelled])
    assert not client._pending_requests
    release.set()
    assert (await runtime.call(client, Trigger.Request(), 10)).success
    assert not runtime.failed.is_set()


@pytest.mark.parametrize("where", ["subscription", "on_ros_thread", "on_loop", "handler"])
async def test_an_exception_is_logged_and_flagged_and_ros_still_serves_the_stop(runtime, node, caplog, where):
    def explode(*_):
        raise ValueError("boom")

    if where == "subscription":
        node.create_subscription(String, "topic", explode, 1)
        node.create_publisher(String, "topic", 1).publish(String())
    elif where == "handler":
        runtime.serve(node, Trigger, "broken", explode)
        send(await connected(node, Trigger, "broken"), Trigger.Request())
    else:
        getattr(runtime, where)(explode)
    await asyncio.wait_for(runtime.failed.wait(), 10)
    assert "ValueError: boom" in caplog.text
    runtime.serve(node, Trigger, "stop", succeed)
    assert (await runtime.call(await connected(node, Trigger, "stop"), Trigger.Request(), 10)).success


async def test_the_death_of_the_ros_thread_is_logged_and_flagged(runtime, node, caplog):
    runtime.on_ros_thread(runtime.context.shutdown)
    await asyncio.wait_for(runtime.failed.wait(), 10)
    assert "the ROS thread died" in caplog.text


async def test_a_bad_ros_argument_is_an_error_that_names_it(ros_domain):
    with pytest.raises(ArmguardError, match=r"ROS could not start: .*--nonesuch"):
        await RosRuntime(["--ros-args", "--nonesuch"]).__aenter__()


async def test_a_peek_needs_no_ros_thread_and_ends_with_its_block(runtime, node):
    publisher, release, taken = node.create_publisher(String, "/news", 1), threading.Event(), []
    runtime.on_ros_thread(lambda: release.wait(30))
    with runtime.peek(String, "/news", QoSProfile(depth=1)) as take:
        assert take() is None
        publisher.publish(String(data="hello"))
        await eventually(lambda: taken.append(take()) or taken[-1], 10)
    release.set()
    assert taken[-1].data == "hello"
    assert await eventually(lambda: not node.count_subscribers("/news"), 10)
    assert all(entity() for entity in runtime._unspun_node.default_callback_group.entities)


async def test_a_last_request_leaves_and_the_process_is_left_as_it_was(runtime, node):
    arrived = asyncio.Event()

    async def handler(_):
        arrived.set()
        return Trigger.Response()

    def process_state():
        return round(sys.getswitchinterval(), 5), signal.getsignal(signal.SIGINT), set(threading.enumerate())

    runtime.serve(node, Trigger, "cancel", handler)
    sys.setswitchinterval(0.002)
    before = process_state()
    async with RosRuntime() as leaving:
        client = await connected(leaving.add(Node("leaving", context=leaving.context)), Trigger, "cancel")
        await leaving.call(client, Trigger.Request(), 10)
        arrived.clear()
        send(client, Trigger.Request())
    await asyncio.wait_for(arrived.wait(), 10)
    assert not leaving.context.ok() and not leaving.failed.is_set()
    assert process_state() == before


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_peer_is_offered_shared_memory_whose_locks_a_frozen_process_could_hold(ros_domain, tmp_path):
    with processes.watchdog(tmp_path) as watchdog:
        maps = Path(f"/proc/{watchdog.pid}/maps")
        # It loads the type support for its reports only once its node, and so its DDS participant, exists.
        assert asyncio.run(eventually(lambda: "std_msgs__rosidl_typesupport_fastrtps_c" in maps.read_text(), 60))
        assert "fastrtps_port" not in maps.read_text()
