"""The Teams simulator."""

import json

from postgate.adapters.platforms.teams import Teams
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, Peer, Reply, Shown
from tests.harnesses._hooked import HookedHarness
from tests.simulators import teams


class TeamsHarness(HookedHarness):
    adapter = Teams
    simulator = teams.TeamsSimulator
    tested_against = (Peer("simulator"), Peer("vendor SDK", "microsoft-teams-apps"))
    # Documents can be received, but not sent.
    lacks = frozenset({"redelivery", "catch_up", "documents", "voice"})
    proof_headers = ("Authorization",)
    signs_body = False
    sender = teams.ADA["aadObjectId"]

    def settings(self):
        return {
            "platform": "teams",
            "allow": [self.sender],
            "app_id": teams.APP_ID,
            "app_secret": teams.APP_SECRET,
            "tenant_id": teams.TENANT,
            "api_base": f"{self.url}/teams",
            "login_base": self.url,
            "keys_url": f"{self.url}/v1/.well-known/keys",
        }

    def wrong_credentials(self):
        return {"app_secret": "expired"}

    def secrets(self):
        return [*super().secrets(), "entra-token-", "tempauth"]

    def place(self, chat):
        return {
            "direct": f"a:1chat{chat.number}",
            "group": f"19:group{chat.number}@thread.v2",
            "thread": f"19:general@thread.tacv2;messageid={chat.number}",
        }[chat.kind]

    async def say(self, chat, text, *, mention=True):
        place = self.place(chat)
        self.last_said[chat] = self.sim.say(place, text, mention=mention and chat.kind != "direct")
        return Destination(*place.split(";messageid="))

    async def send_file(self, chat, file):
        self.sim.share(self.place(chat), file.name, file.media_type, file.data)

    async def ever_shown(self, chat):
        return [self._shown(id) for id in self.sim.posted[self.place(chat)]]

    def _shown(self, id):
        versions = self.sim.versions[id]
        card, picture = teams.card_of(versions[-1]), teams.picture_of(versions[-1])
        return Shown(
            [teams.visible_text(version) for version in versions],
            id in self.sim.deleted,
            [action["title"] for action in card["actions"]] if card else [],
            picture and Attachment(*picture),
        )

    def mentions(self):
        return ["<at>Ada</at>", '<at id="0">Everyone</at>']

    async def pinged(self, chat):
        sent = [each for id in self.sim.posted[self.place(chat)] for each in self.sim.versions[id]]
        return [each for each in sent if "entities" in each or "<at" in each.get("text", "")]

    def forgeries(self, genuine):
        yield from super().forgeries(genuine)
        signer = self.sim.signer
        for headers in (*signer.wrong_headers(), signer.headers(serviceurl=None)):
            yield genuine._replace(headers=headers)
        for change in ({"serviceUrl": f"{self.url}/unproved/"}, {"channelId": "webchat"}):
            yield genuine._replace(body=json.dumps(json.loads(genuine.body) | change).encode())

    def is_write(self, request):
        return "/activities" in request.path and request.body != b'{"type":"typing"}'

    def refusal(self):
        said = "The bot is not part of the conversation roster."
        return Reply.json(403, teams.error(403, "BotNotInConversationRoster", said).body)
