from postgate.domain import delivery
from postgate.domain import events as e
from postgate.domain.outcomes import Unknown


def test_a_repeat_that_is_lost_after_the_echo_has_come_raises_no_new_doubt():
    def create(number, **more):
        return e.AttemptStarted(
            "p", number, "create", owner=1, key="k", quiet_s=5, revision=1, digest="d", **more
        )

    opened = e.PostOpened(post="p", kind="answer", thread="", turn=None)
    post = delivery.open_post(e.Record(seq=1, at=1.0, event=opened, body=e.Body("")), opened)
    events = (
        e.PostRevised(post="p", keep=0, final=True),
        e.PostLaidOut("p", 1, (5,), ("d",)),
        create(1),
        e.AttemptEnded("p", 1, Unknown("the connection broke")),
        create(2, trigger="repeat", about=1),
        e.ReceiptNoted("p", "m1", "sent", "k", ""),
        e.AttemptEnded("p", 2, Unknown("the connection broke")),
    )
    for seq, event in enumerate(events, 2):
        post = delivery.evolve(post, e.Record(seq=seq, at=seq, event=event, body=e.Body("Hello")))

    assert (post.state, post.doubt, post.part(0).message_id) == ("delivered", None, "m1")
