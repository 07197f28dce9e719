"""Whatever evidence an adapter declares really settles a create whose reply was lost."""

import time
from dataclasses import replace

import msgspec

from postgate.domain.content import PLACEHOLDER, Content, Span
from postgate.domain.inbound import Receipt
from postgate.domain.outcomes import Accepted, Looked, Unknown, identity_of
from postgate.domain.platform import CanDelete, Destination, Search
from postgate.testing.conformance.checks.needs import check
from postgate.testing.conformance.harness import Attachment, Fault
from postgate.testing.conformance.stage import Stage, new_key, upload_of

ANSWER = Content("The answer: 1 < 2 😀")
STYLED_ANSWER = Content(ANSWER.text, (Span("bold", 4, 10),))
MOST_LOOKS = 20


async def lose(
    stage: Stage, to: Destination, payload: Content | Attachment, fault: Fault
) -> Search:
    """Make a create that meets the fault, and return what the gateway would know of it."""
    content = payload if isinstance(payload, Content) else Content("", file=upload_of(payload).file)
    search = Search(
        to=to, key=new_key(), content=content, began_at=time.time(), sightings=stage.sightings()
    )
    stage.harness.fail_next(fault)
    assert isinstance(await stage.create(to, payload, search.key), Unknown)
    return search


async def look(stage: Stage, search: Search) -> Looked:
    """Search to the end, from another process, and clear the litter away."""
    adapter = await stage.replica()
    copies: list[str] = []
    for _ in range(MOST_LOOKS):
        looked: Looked = stage.note(await adapter.find(search))
        copies += looked.copies
        assert search.fence not in (*looked.copies, *looked.litter)
        for litter in looked.litter if isinstance(adapter, CanDelete) else ():
            assert isinstance(await adapter.delete(search.to, litter, new_key()), Accepted)
        if looked.extent != "partial":
            break
        search = replace(search, cursor=looked.cursor)
    return msgspec.structs.replace(looked, copies=tuple(dict.fromkeys(copies)))


async def _adopt(stage: Stage, to: Destination, message_id: str, *earlier: str) -> None:
    """The chat shows the answer once, and this is its id."""
    assert message_id
    await stage.shows(stage.chat(), *earlier, ANSWER.text)
    if stage.rewrites:
        await stage.edit(to, message_id, Content("adopted"))
        await stage.shows(stage.chat(), *earlier, "adopted")


async def _repeat_after(stage: Stage, fault: Fault) -> None:
    to = await stage.open(stage.chat())
    search = await lose(stage, to, ANSWER, fault)
    stage.adapter = await stage.replica()
    outcome = await stage.create(to, ANSWER, search.key)
    assert isinstance(outcome, Accepted)
    await _adopt(stage, to, outcome.message_id)


@check("key")
async def repeating_a_create_that_landed_returns_the_first_message(stage: Stage) -> None:
    await _repeat_after(stage, "lose_reply")


@check("key")
async def repeating_a_create_that_never_landed_shows_it(stage: Stage) -> None:
    await _repeat_after(stage, "lose_request")


@check("find")
async def a_search_finds_the_lost_create_and_not_its_earlier_twin(stage: Stage) -> None:
    to = await stage.open(stage.chat())
    await stage.post(to, ANSWER)
    looked = await look(stage, await lose(stage, to, ANSWER, "lose_reply"))
    assert len(looked.copies) == 1
    await _adopt(stage, to, looked.copies[0], ANSWER.text)


@check("find")
async def a_search_finds_a_formatted_create_behind_later_talk(stage: Stage) -> None:
    to = await stage.open(stage.chat())
    search = await lose(stage, to, STYLED_ANSWER, "lose_reply")
    await stage.open(stage.chat())
    assert len((await look(stage, search)).copies) == 1


@check("find")
async def a_search_for_a_create_that_never_landed_finds_nothing(stage: Stage) -> None:
    to = await stage.open(stage.chat())
    await stage.post(to, ANSWER)
    search = await lose(stage, to, ANSWER, "lose_request")
    await stage.harness.say(stage.chat(), ANSWER.text)
    await stage.hears("The answer")
    if stage.rewrites:
        search = replace(search, fence=await stage.post(to, PLACEHOLDER))
    looked = await look(stage, search)
    assert (looked.extent, looked.copies) == ("done", ())


@check("find")
async def a_search_that_cannot_look_does_not_claim_to_be_done(stage: Stage) -> None:
    search = await lose(stage, await stage.open(stage.chat()), ANSWER, "lose_reply")
    await stage.stop()
    await stage.harness.go_down()
    looked = stage.note(await stage.adapter.find(search))
    assert looked.copies or looked.extent != "done"


@check("receipts")
async def a_receipt_brings_back_the_key_of_a_create_that_landed(stage: Stage) -> None:
    to = await stage.open(stage.chat())
    never = await lose(stage, to, ANSWER, "lose_request")
    landed = await lose(stage, await stage.open(stage.chat()), ANSWER, "lose_reply")
    receipt = await stage.gets(Receipt, lambda each: each.key == landed.key, "the receipt")
    assert receipt.chat == to.chat
    assert receipt.status != "failed"
    assert never.key not in [item.key for item in stage.inbox.items if isinstance(item, Receipt)]
    await _adopt(stage, to, receipt.message_id)


@check("receipts")
async def a_receipt_names_the_message_as_its_create_did(stage: Stage) -> None:
    posted = await stage.post(await stage.open(stage.chat()), ANSWER)
    await stage.gets(Receipt, lambda receipt: receipt.message_id == posted, "the receipt")


@check("find")
async def a_search_names_a_message_as_its_create_did(stage: Stage) -> None:
    """Otherwise a reply that is only late would look like a second copy, to be deleted."""
    to = await stage.open(stage.chat())
    search = Search(
        to=to, key=new_key(), content=ANSWER, began_at=time.time(), sightings=stage.sightings()
    )
    outcome = await stage.create(to, ANSWER, search.key)
    assert isinstance(outcome, Accepted)
    copies = (await look(stage, search)).copies
    assert [identity_of(copy) for copy in copies] == [identity_of(outcome.message_id)]
