"""Uses the Messenger simulator through Meta's Business SDK, and prints what came of it."""

import json
import sys

from facebook_business.adobjects.page import Page
from facebook_business.api import FacebookAdsApi
from facebook_business.exceptions import FacebookRequestError
from facebook_business.session import FacebookSession

given = json.loads(sys.argv[1])
FacebookSession.GRAPH = given["url"]
FacebookAdsApi.init("1", given["app_secret"], given["token"], crash_log=False)
page = Page(given["page_id"])


def send(person):
    message = {"text": "hello", "metadata": given["label"]}
    params = {"recipient": {"id": person}, "messaging_type": Page.MessagingType.response}
    return page.create_message(params={**params, "message": message})


list(page.get_messenger_profile(fields=["get_started"]))
told = {"fields": [app["subscribed_fields"] for app in page.get_subscribed_apps()][-1]}
send(given["person"])
try:
    send("404")
except FacebookRequestError as error:
    print(json.dumps(told | {"stranger": [error.api_error_code(), error.api_error_subcode()]}))
