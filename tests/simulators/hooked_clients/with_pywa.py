"""Uses the WhatsApp simulator through pywa, and prints what pywa made of it."""

import json
import sys

from pywa import WhatsApp, errors, types

given = json.loads(sys.argv[1])
wa = WhatsApp(
    given["number_id"],
    given["token"],
    app_secret=given["app_secret"],
    server=None,
    verify_token="unused",
)
wa.api._session.base_url = f"{given['url']}/v25.0"
heard = []
wa.on_message()(lambda _, m: heard.append([m.from_user.wa_id, m.text or m.media.mime_type]))
wa.on_callback_button()(lambda _, press: heard.append([press.title, press.data]))
wa.on_message_status()(lambda _, status: heard.append([status.status, status.tracker]))
for headers, body in given["webhooks"]:
    assert wa.webhook_update_validator(body.encode(), headers["x-hub-signature-256"]) is None
    wa.webhook_update_handler(body.encode())

person = given["person"]
wa.indicate_typing(given["message_id"])
buttons = [types.Button("Allow", "a:1"), types.Button("Deny", "d:2")]
sent = wa.send_message(person, "May I?", buttons=buttons, tracker=given["label"])
wa.send_document(person, b"%PDF", filename="a.pdf", mime_type="application/pdf")
try:
    wa.send_message(person, "a" * 4097)
except errors.WhatsAppError as error:
    print(json.dumps({"heard": heard, "sent": sent.id, "too_long": error.code}))
