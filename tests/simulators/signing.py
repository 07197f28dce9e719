"""A platform's signing keys, and the bearer tokens that it proves its webhooks with."""

import time
from functools import cache

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm


@cache
def private_key(name):
    return rsa.generate_private_key(65537, 2048)


class Signer:
    def __init__(self, claims, **published):
        self.claims, self.published = claims, published
        self.key_id = "first"
        self.fetches = 0

    async def key_set(self, request):
        self.fetches += 1
        key = RSAAlgorithm.to_jwk(private_key(self.key_id).public_key(), as_dict=True)
        return {"keys": [key | {"kid": self.key_id, "use": "sig"} | self.published]}

    def headers(self, key=None, algorithm="RS256", key_id=None, **changes):
        """A claim that is changed to None is left out."""
        now = int(time.time())
        claims = {"iat": now, "nbf": now, "exp": now + 3600} | self.claims | changes
        secret = key or private_key(self.key_id)
        token = jwt.encode(
            {name: value for name, value in claims.items() if value is not None},
            None if algorithm == "none" else jwt.Key.load(secret, algorithm),
            algorithm,
            {"kid": key_id or self.key_id},
        )
        return {"authorization": f"Bearer {token}", "content-type": "application/json"}

    def wrong_headers(self):
        now = int(time.time())
        yield self.headers(aud="another app")
        yield self.headers(iss="https://issuer.example")
        yield self.headers(exp=now - 400)
        yield self.headers(exp=None)
        yield self.headers(nbf=now + 400)
        yield self.headers(key=private_key("stranger"))
        yield self.headers(key=private_key("stranger"), key_id="stranger")
        yield self.headers(algorithm="none")
        yield self.headers(key="k" * 32, algorithm="HS256")
