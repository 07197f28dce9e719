import anyio

from postgate.tasks import Crew, background
from tests.stage import until


async def test_a_crew_runs_every_job_at_once_and_reuses_its_tasks():
    ran_on, go_on = [], anyio.Event()

    async def job():
        ran_on.append(anyio.get_current_task().id)
        await go_on.wait()

    async with background() as tasks:
        crew = Crew(tasks)
        for total in (3, 6):
            for _ in range(3):
                crew.start(job)
            await until(lambda: len(ran_on) == total)  # noqa: B023
            go_on.set()
            await anyio.wait_all_tasks_blocked()
    assert len(set(ran_on)) == 3
