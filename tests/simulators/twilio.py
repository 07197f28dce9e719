"""Twilio's Programmable Messaging, for one account with one number."""

import base64
import hmac
import re
import secrets
import time
from datetime import datetime
from email.utils import formatdate
from urllib.parse import parse_qsl, urlencode

from aiohttp import web

from tests.simulators.hooked import ApiError, Delivery, HookedSimulator, Posted, units

ACCOUNT_SID = "AC" + "0123456789abcdef" * 2
AUTH_TOKEN = "5ec2e7a0745ec2e7a0745ec2e7a07400"
NUMBER = "+15551234567"
ROOT = f"/2010-04-01/Accounts/{ACCOUNT_SID}"


def error(status, code, message):
    more_info = f"https://www.twilio.com/docs/errors/{code}"
    return {"code": code, "message": message, "more_info": more_info, "status": status}


def require(condition, code, message, status=400):
    if not condition:
        raise ApiError(status, error(status, code, message))


def signed(url, form):
    """The fragment holds connection settings, and is neither sent nor signed."""
    url, _, fragment = url.partition("#")
    text = url + "".join(name + form[name] for name in sorted(form))
    signature = base64.b64encode(hmac.digest(AUTH_TOKEN.encode(), text.encode(), "sha1")).decode()
    headers = {"content-type": "application/x-www-form-urlencoded", "x-twilio-signature": signature}
    retries = int(dict(parse_qsl(fragment)).get("rc", 0))
    return Delivery(url, headers, urlencode(form).encode(), 1 + retries)


class TwilioSimulator(HookedSimulator):
    def __init__(self, hook_url=""):
        super().__init__(hook_url)
        self.account = {"sid": ACCOUNT_SID, "status": "active", "type": "Full"}
        self.log = []
        self.opted_out = set()
        self.largest_page = 1000
        self.clock_ahead_s = 0
        self._media = {}

    def routes(self):
        return [
            web.get("/cdn/{id}", self._download),
            web.get(f"{ROOT}.json", self._describe),
            web.get(f"{ROOT}/IncomingPhoneNumbers.json", self._numbers),
            web.post(f"{ROOT}/Messages.json", self._send),
            web.get(f"{ROOT}/Messages.json", self._list),
            web.get(f"{ROOT}/Messages/{{sid}}/Media.json", self._list_media),
            web.get(f"{ROOT}/Messages/{{sid}}/Media/{{id}}", self._redirect),
        ]

    async def authorise(self, request):
        login = base64.b64encode(f"{ACCOUNT_SID}:{AUTH_TOKEN}".encode()).decode()
        known = request.headers.get("authorization") == f"Basic {login}"
        require(known or request.path.startswith("/cdn/"), 20003, "Authenticate", 401)

    # What people and carriers do

    def say(self, person, text, media=()):
        if text.upper() == "STOP":
            self.opted_out.add(person)
        record = self.record("inbound", "received", person, NUMBER, text, num_media=len(media))
        self._media[sid := record["sid"]] = media
        form = {"SmsStatus": "received", "Body": text, "NumMedia": str(len(media))}
        for n, id in enumerate(media):
            form[f"MediaUrl{n}"] = f"{self.public_url}{ROOT}/Messages/{sid}/Media/{id}"
            form[f"MediaContentType{n}"] = self.files[id][1]
        return self.deliver(signed(self.hook_url, _naming(record) | form))

    def share(self, person, name, media_type, data, voice=False):
        self.files[id := "ME" + secrets.token_hex(16)] = (name, media_type, data)
        return self.say(person, "", [id])

    def report(self, posted, status, error_code=None):
        record = next(each for each in self.log if each["sid"] == posted.id)
        record |= {"status": status, "error_code": error_code}
        form = {"MessageStatus": status, "SmsStatus": status}
        form |= {"ErrorCode": str(error_code)} if error_code else {}
        return self.deliver(
            signed(posted.request.get("StatusCallback", ""), _naming(record) | form)
        )

    def record(self, direction, status, sender, to, body, *, num_media=0, ago_s=0):
        at = int(time.time() + self.clock_ahead_s - ago_s)
        dates = dict.fromkeys(("date_created", "date_sent"), formatdate(at)[:-5] + "+0000")
        sid = ("MM" if num_media else "SM") + secrets.token_hex(16)
        parties = {"sid": sid, "account_sid": ACCOUNT_SID, "from": sender, "to": to}
        state = {"direction": direction, "status": status, "error_code": None, "at": at}
        self.log.append({**parties, **state, **dates, "body": body, "num_media": str(num_media)})
        return self.log[-1]

    # The API

    async def _describe(self, request):
        return self.account

    async def _numbers(self, request):
        number = {"phone_number": NUMBER, "sms_url": self.hook_url, "sms_method": "POST"}
        found = request.query.get("PhoneNumber", "") in NUMBER
        return {"incoming_phone_numbers": [number] * found, "next_page_uri": None}

    async def _send(self, request):
        form = dict(await request.post())
        to, body = form.get("To", ""), form.get("Body", "")
        require(re.fullmatch(r"\+\d{7,15}", to), 21211, f"Invalid 'To' Phone Number: {to}")
        require(form.get("From") == NUMBER, 21606, "The 'From' number is not one of yours")
        require(body, 21602, "Message body is required.")
        require(units(body) <= 1600, 21617, "The message body exceeds the 1600 character limit")
        require(to not in self.opted_out, 21610, "Attempt to send to unsubscribed recipient")
        if self.account["type"] == "Trial":
            body = f"Sent from your Twilio trial account - {body}"
        reply = dict(self.record("outbound-api", "queued", NUMBER, to, body), date_sent=None)
        self.posted[to].append(posted := Posted(reply["sid"], body, request=form))
        self.report(posted, "sent")
        return web.json_response(reply, status=201)

    async def _list(self, request):
        query = request.query
        since = datetime.fromisoformat(query.get("DateSent>", "1970-01-01T00:00:00Z")).timestamp()
        records = [
            each
            for each in reversed(self.log)
            if each["at"] >= since
            and query.get("To", each["to"]) == each["to"]
            and query.get("From", each["from"]) == each["from"]
        ]
        require((size := int(query.get("PageSize", 50))) <= 1000, 20007, "Page size too large")
        after = 0
        if token := query.get("PageToken"):
            after = [each["sid"] for each in records].index(token.removeprefix("PA")) + 1
        page = records[after : after + min(size, self.largest_page)]
        following = None
        if after + len(page) < len(records):
            following = str(request.rel_url.update_query(PageToken="PA" + page[-1]["sid"]))
        date = formatdate(time.time() + self.clock_ahead_s, usegmt=True)
        listing = {"messages": page, "next_page_uri": following}
        return web.json_response(listing, headers={"date": date})

    async def _list_media(self, request):
        media = self._media[request.match_info["sid"]]
        return {"media_list": [{"sid": id, "content_type": self.files[id][1]} for id in media]}

    async def _redirect(self, request):
        location = f"{self.public_url}/cdn/{request.match_info['id']}"
        return web.Response(status=307, headers={"location": location})

    async def _download(self, request):
        return web.Response(body=self.files[request.match_info["id"]][2])


def _naming(record):
    parties = {"From": record["from"], "To": record["to"], "FromCity": ""}
    return {"AccountSid": ACCOUNT_SID, "MessageSid": record["sid"], **parties}
