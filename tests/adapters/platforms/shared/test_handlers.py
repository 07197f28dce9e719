import anyio
import pytest

from postgate.adapters.platforms.shared.handlers import handling


@pytest.mark.parametrize("in_handler", [True, False])
async def test_a_failure_ends_reading_and_is_raised_after_the_other_handlers_finish(in_handler):
    finished = []

    async def slow():
        await anyio.sleep(0.02)
        finished.append(True)

    async def fail():
        raise LookupError

    async def read():
        async with handling() as handlers:
            await handlers.start(slow)
            await (handlers.start(fail) if in_handler else fail())
            await anyio.sleep_forever()

    with pytest.raises(LookupError):
        await read()
    assert finished
