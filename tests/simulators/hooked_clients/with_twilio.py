"""Uses the Twilio simulator through Twilio's SDK, and prints what the SDK made of it."""

import json
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

from twilio.base.exceptions import TwilioRestException
from twilio.request_validator import RequestValidator
from twilio.rest import Client

given = json.loads(sys.argv[1])
client = Client(given["account_sid"], given["auth_token"])
client.api.base_url = given["url"]
validator = RequestValidator(given["auth_token"])
number, person = given["number"], given["person"]

valid = [
    validator.validate(url, dict(parse_qsl(body, True)), headers["x-twilio-signature"])
    for url, headers, body in given["webhooks"]
]
sent = client.messages.create(person, from_=number, body="hello")
lately = datetime.now(UTC) - timedelta(minutes=5)
received = client.messages.list(to=number, date_sent_after=lately, page_size=1)
told = {
    "valid": valid,
    "sent": [sent.sid, sent.status],
    "received": [[message.body, message.date_sent > lately] for message in received],
    "media": [each.content_type for each in client.messages(received[0].sid).media.list()],
}
try:
    client.messages.create(person, from_=number, body="a" * 1601)
except TwilioRestException as error:
    print(json.dumps(told | {"too_long": error.code}))
