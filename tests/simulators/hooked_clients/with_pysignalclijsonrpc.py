"""Sends through the simulated daemon with a client that was written for the real one."""

import json
import sys
import types

sys.modules["magic"] = types.SimpleNamespace(from_buffer=None, from_file=None)  # needs libmagic

from pysignalclijsonrpc.api import SignalCliJSONRPCApi, SignalCliJSONRPCError  # noqa: E402

url, account, person, group = sys.argv[1:]
client = SignalCliJSONRPCApi(f"{url}/api/v1/rpc", account)
sent = client.send_message([person, group], "hello")
try:
    SignalCliJSONRPCApi(f"{url}/api/v1/rpc", "+15550109999").list_groups()
except SignalCliJSONRPCError as error:
    print(json.dumps([client.version, list(map(str, sent["timestamps"])), str(error)]), flush=True)
