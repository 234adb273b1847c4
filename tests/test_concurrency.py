import asyncio

import anyio

from mcp_guard.concurrency import Tasks


async def test_a_callback_of_the_loop_can_start_work():
    tasks, done = Tasks(), asyncio.Event()

    async def work():
        done.set()

    asyncio.get_running_loop().call_soon(tasks.spawn, work())

    await asyncio.wait_for(done.wait(), 5)


async def test_work_that_is_cancelled_before_it_starts_still_cleans_up():
    tasks, done = Tasks(), asyncio.Event()

    async def work():
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0)
                done.set()

    tasks.spawn(work()).cancel()

    await asyncio.wait_for(done.wait(), 5)
