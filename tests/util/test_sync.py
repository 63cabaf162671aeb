import _thread
import asyncio

import pytest

from langgraph_identity_eval._util.sync import run_sync


def test_ctrl_c_cancels_the_work_although_it_interrupts_no_lock():
    ended = []

    async def work():
        await asyncio.sleep(0.05)
        _thread.interrupt_main()  # as on Windows, a flag is set and no waiting thread is woken
        try:
            await asyncio.sleep(30)
        except asyncio.CancelledError:
            ended.append("cancelled")
            raise

    with pytest.raises(KeyboardInterrupt):
        run_sync(work())
    assert ended == ["cancelled"]
