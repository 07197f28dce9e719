"""What is particular to mail, against Dovecot and aiosmtpd."""

import asyncio
import imaplib
import sys

import pytest
from pydantic import ValidationError

from postgate.adapters.platforms.email import listener, text
from postgate.domain.content import Content, Span
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import Receipt
from postgate.domain.outcomes import Accepted, NotSent, Refused
from postgate.domain.platform import Destination
from postgate.testing.conformance import Chat, open_stage
from postgate.testing.conformance.stage import new_key
from tests.harnesses.email import PROOF, EmailHarness
from tests.simulators.mail import PASSWORD, dovecot

RESULTS = "Authentication-Results"


@pytest.fixture
async def stage():
    async with open_stage(EmailHarness) as stage:
        yield stage


async def heard_of(stage, *mails):
    """The messages that these mails become."""
    for mail in mails:
        await stage.harness.post(mail)
    await stage.open(Chat(9))
    return [message for message in stage.inbox.messages if "direct9" not in message.chat]


async def restart_with(stage, **settings):
    await stage.stop()
    changed = stage.harness.settings() | settings
    stage.harness.settings = lambda: changed
    await stage.start()


async def test_only_a_sender_whom_the_receiving_server_vouches_for_is_heard(stage):
    draft = stage.harness.draft
    unproven = [
        None,
        "other.test; dmarc=pass header.from=people.test",
        "mail.test; dmarc=pass header.from=other.test",
        "mail.test; dkim=pass header.d=other.test; spf=pass smtp.mailfrom=people.test",
        "mail.test; dkim=pass header.d=people.test; dmarc=fail header.from=people.test",
        "mail.test; spf=none (a (b); dmarc=pass header.from=people.test )",
        'mail.test; spf=pass smtp.mailfrom="; dmarc=pass header.from=people.test "@other.test',
        "mail.test; spf=none x==?utf-8?q?=3B_dmarc=3Dpass_header.from=3Dpeople.test?=",
    ]
    below = f"{RESULTS}: mail.test; dmarc=none\r\n".encode() + bytes(draft("planted"))
    heard = await heard_of(
        stage,
        *(draft("forged", {RESULTS: each}) for each in unproven),
        below,
        draft("two", {"From": "direct1@people.test, bo@people.test"}),
        draft("passed on", {"To": "cy@other.test"}),
        draft("signed", {RESULTS: "mail.test 1;\r\n dkim=pass (good) header.d=people.test"}),
        draft("aligned", {RESULTS: PROOF, "Reply-To": "cy@other.test"}),
    )
    assert [(each.text, each.chat) for each in heard] == [
        ("signed", stage.harness.sender),
        ("aligned", stage.harness.sender),
    ]


async def test_automatic_mail_is_never_answered(stage):
    marks = [
        {"Auto-Submitted": "auto-replied; owner-email=x"},
        {"Precedence": "Bulk"},
        {"List-Id": "<news.people.test>"},
        {"From": "MAILER-DAEMON@people.test"},
        {"From": "no-reply@people.test"},
        {"Auto-Submitted": "no"},
    ]
    heard = await heard_of(stage, *(stage.harness.draft(str(n), m) for n, m in enumerate(marks)))
    assert [each.text for each in heard] == ["5"]


async def test_a_loop_with_an_unmarked_responder_is_cut(stage):
    await restart_with(stage, max_mails_per_hour=3)
    assert len(await heard_of(stage, *(stage.harness.draft("away") for _ in range(5)))) == 3


async def test_broken_and_huge_mail_blocks_nothing(stage, monkeypatch):
    monkeypatch.setattr(listener, "MAX_MAIL_BYTES", 5000)
    draft = stage.harness.draft
    heard = await heard_of(
        stage,
        b"From: <@\xff\r\nTo: :;<\r\n\r\n",
        bytes(draft("hello")).replace(b"utf-8", b"no-such-charset"),
        draft("words\n" * 1000),
    )
    assert [each.unreadable for each in heard] == [
        "I could not read your mail.",
        "Your mail is too large to read.",
    ]


async def test_an_answer_keeps_the_subject_of_its_own_thread(stage):
    long_id = f"<{'a' * 120}@people.test>"
    first, second = await heard_of(
        stage,
        stage.harness.draft("When?", {"Subject": "=?utf-8?q?Caf=C3=A9?=", "Message-ID": long_id}),
        stage.harness.draft("/status\n\nSent from my phone", {"Subject": "Other"}),
    )
    assert (first.text, second.text) == ("Café\n\nWhen?", "/status")
    answer = Content("At <nine>", (Span("bold", 0, 2),))
    await stage.post(Destination(first.chat, first.thread, context=second.context), answer)
    [(_, mail)] = stage.harness.submission.sent
    assert (mail["Subject"], mail["Auto-Submitted"]) == ("Re: Café", "auto-replied")
    assert dict(mail.raw_items())["In-Reply-To"] == dict(mail.raw_items())["References"] == long_id
    assert mail.get_body(("html",)).get_content().strip() == "<strong>At</strong> &lt;nine&gt;"


async def test_text_cannot_add_a_header_or_a_recipient(stage):
    await stage.post(Destination("bo@people.test"), Content("=?utf-8?q?x=0D=0ABcc:_cy@a.test?="))
    [(_, mail)] = stage.harness.submission.sent
    assert "Bcc" not in mail
    two = Destination("bo@people.test>\r\nRCPT TO:<cy@people.test")
    assert isinstance(await stage.create(two, Content("hi"), new_key()), Refused)


async def test_a_reply_to_a_mail_that_the_bot_began_brings_its_words(stage):
    posted = await stage.post(Destination(stage.harness.sender), Content("The disk is full"))
    body = "Which?\n\nOn 3 Jan 2027 at 9:00, Bot wrote:\n> The disk is full"
    [heard] = await heard_of(stage, stage.harness.draft(body, {"In-Reply-To": f"<{posted}>"}))
    assert (heard.text, heard.quote.text, heard.quote.ours) == ("Which?", "The disk is full", True)


async def test_html_mail_is_read_without_its_history(stage):
    mail = stage.harness.draft("", {"In-Reply-To": "<a@b.test>"})
    mail.set_content(
        '<style>p{}</style><div>1 &lt; 2<br>see <a href="https://a.test/">this</a></div>'
        "<div>On 3 Jan at 9:00, Bot wrote:<br></div><blockquote><p>old</p>older</blockquote>",
        subtype="html",
    )
    assert (await heard_of(stage, mail))[0].text == "1 < 2\nsee this (https://a.test/)"


@pytest.mark.parametrize(
    ("reply", "new"),
    [
        ("Yes\n\nAm 03.01.2027 um 09:00 schrieb Bot:\n> old\n>\n> older\n", "Yes"),
        ("Yes\n\nOn Sun, Jan 3 at 9:00 AM Bot <\nbot@mail.test> wrote:\n\n> old", "Yes"),
        ("On 3 Jan 2027, Bot wrote:\n> old\n\nYes", "Yes"),
        ("Yes\n\n-----Original Message-----\nFrom: Bot\nold", "Yes"),
        ("Yes\n\n________________________________\nVon: Bot\nold", "Yes"),
        ("> tea?\nYes\n> milk?\nNo", "> tea?\nYes\n> milk?\nNo"),
        ("Explain this:\n> old", "Explain this:"),
    ],
)
def test_quoted_history_is_dropped(reply, new):
    assert text.split_history(reply)[0].strip() == new


async def test_a_bounce_fails_the_mail_that_it_names(stage):
    posted = await stage.post(Destination("gone@people.test"), Content("hello"))
    report = (
        "From: MAILER-DAEMON@mail.test\nContent-Type: multipart/report; boundary=b\n\n"
        "--b\n\nSorry\n--b\nContent-Type: message/delivery-status\n\nReporting-MTA: dns; a\n\n"
        "Action: {}\nStatus: {}\n\n--b\nContent-Type: text/rfc822-headers\n\n"
        f"To: gone@people.test\nMessage-ID: <{posted}>\n\n--b--\n"
    ).replace("\n", "\r\n")
    reports = report.format("delayed", "4.4.1"), report.format("failed", "5.1.1")
    assert await heard_of(stage, *map(str.encode, reports)) == []
    assert [item for item in stage.inbox.items if isinstance(item, Receipt)] == [
        Receipt(
            chat="gone@people.test",
            message_id=posted,
            status="failed",
            detail="bounced with status 5.1.1",
        )
    ]


async def test_each_smtp_reply_gets_its_class(stage):
    for step, reply, kind in [
        ("RCPT", "450 4.2.0 Greylisted", NotSent),
        ("RCPT", "550 5.1.1 No such user", Refused),
        ("RCPT", "530 5.7.0 Log in first", NotSent),
        ("DATA", "451 4.3.0 Try again", NotSent),
        ("DATA", "552 5.3.4 Too large", Refused),
    ]:
        stage.harness.submission.replies = {step: reply}
        outcome = await stage.create(Destination("bo@people.test"), Content("hi"), new_key())
        assert outcome == kind(f"{step}: {reply}")


async def test_idle_brings_mail_without_polling(stage):
    await restart_with(stage, heartbeat_s=600)
    await stage.open(Chat(1))
    await stage.open(Chat(1))


async def test_old_mail_is_left_alone_and_a_rebuilt_folder_loses_none(stage):
    def rebuild():
        with imaplib.IMAP4("127.0.0.1", dovecot().imap) as client:
            client.login(stage.harness.address, PASSWORD)
            client.delete("Bot")
            client.create("Bot")
            for mail, date in mails:
                client.append("Bot", None, date, bytes(mail))

    mails = [(stage.harness.draft("ancient"), '"01-Jan-2020 00:00:00 +0000"')]
    await asyncio.to_thread(rebuild)
    await stage.stop()
    stage.inbox.cursor = None
    await restart_with(stage, folder="Bot")
    await stage.stop()
    mails.insert(0, (stage.harness.draft("new"), None))
    await asyncio.to_thread(rebuild)
    await stage.start()
    assert [message.text for message in stage.inbox.messages] == ["new"]


@pytest.mark.parametrize("security", ["tls", "starttls"])
async def test_certificates_are_verified(stage, security):
    harness = stage.harness
    ports = {
        "imap": dovecot().imaps if security == "tls" else dovecot().imap,
        "smtp": await harness.submission.serve(harness.stack, security),
    }
    servers = {k: {"host": "127.0.0.1", "port": p, "security": security} for k, p in ports.items()}
    for name, server in servers.items():
        with pytest.raises(Misconfigured, match=f"{name.upper()} server has a certificate"):
            await stage.build(**{name: server}).identify()
    await restart_with(stage, ca_file=dovecot().folder / "ca.pem", **servers)
    outcome = await stage.create(await stage.open(Chat(1)), Content("safe"), new_key())
    assert isinstance(outcome, Accepted)


async def test_starttls_never_falls_back_to_plain_text(stage):
    smtp = stage.harness.settings()["smtp"] | {"security": "starttls"}
    with pytest.raises(Misconfigured, match="STARTTLS"):
        await stage.build(smtp=smtp).identify()


async def test_the_doctor_names_the_authserv_id_that_it_sees(stage):
    await stage.open(Chat(1))
    finding, *_ = await stage.build(authserv_id="mx.other.test").diagnose(None)
    assert finding.level == "problem"
    assert "seen: 'mail.test'" in finding.text


def test_a_missing_authserv_id_or_extra_is_named(monkeypatch):
    kind, settings = EmailHarness.adapter, EmailHarness().settings()
    with pytest.raises(ValidationError, match="authserv_id is missing"):
        kind.Settings(**settings | {"authserv_id": ""})
    monkeypatch.setitem(sys.modules, "imapclient", None)
    with pytest.raises(Misconfigured, match=r'pip install "\.\[email\]"'):
        kind(kind.Settings(**settings))
