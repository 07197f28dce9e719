"""Microsoft's SDK verifies a webhook, uses the connector and reads what the adapter sent."""

import asyncio
import json
import sys
from dataclasses import replace

from microsoft_teams.api import ActivityTypeAdapter, MessageActivityInput
from microsoft_teams.api.auth.cloud_environment import PUBLIC
from microsoft_teams.api.clients.conversation import ConversationActivityClient
from microsoft_teams.apps.auth.token_validator import TokenValidator
from microsoft_teams.cards import AdaptiveCard
from microsoft_teams.common.http import Client, ClientOptions


async def main(url, app_id, token, proof, body, sent):
    activity = ActivityTypeAdapter.validate_json(body)
    cloud = replace(PUBLIC, openid_metadata_url=f"{url}/v1/.well-known/openidconfiguration")
    validator = TokenValidator.for_service(app_id, cloud=cloud)
    claims = await validator.validate_token(proof, activity.service_url)

    client = ConversationActivityClient(activity.service_url, Client(ClientOptions(token=token)))
    chat = activity.conversation.id
    kept = await client.create(chat, MessageActivityInput(text="draft"))
    await client.update(chat, kept.id, MessageActivityInput(text="final"))
    await client.delete(chat, (await client.create(chat, MessageActivityInput(text="slip"))).id)

    text, prompt = map(MessageActivityInput.model_validate, json.loads(sent))
    card = AdaptiveCard.model_validate(prompt.attachments[0].content)
    told = {
        "audience": claims["aud"],
        "mentioned": activity.is_recipient_mentioned(),
        "format": text.text_format,
        "actions": [action.title for action in card.actions],
    }
    print(json.dumps(told), flush=True)


asyncio.run(main(*sys.argv[1:]))
