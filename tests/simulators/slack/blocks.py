"""Slack's checks on a message, and what a reader sees of it."""

import html
import json
import re

MAX_BLOCKS_JSON = 13_200  # undocumented; reported in slackapi/bolt-js issue 2509
_CONTAINERS = {"rich_text_section", "rich_text_preformatted", "rich_text_quote"}
_MENTIONS = {"user", "usergroup", "broadcast"}


class ApiError(Exception):
    def __init__(self, code, **extra):
        self.code, self.extra = code, extra


def check(blocks):
    if len(json.dumps(blocks, separators=(",", ":"))) > MAX_BLOCKS_JSON:
        raise ApiError("msg_blocks_too_long")
    ids = [block["block_id"] for block in blocks if "block_id" in block]
    if len(blocks) > 50 or len(set(ids)) < len(ids) or not all(map(_valid_block, blocks)):
        raise ApiError("invalid_blocks")


def _valid_block(block):
    elements = block.get("elements")
    if block["type"] == "actions":
        ids = {button.get("action_id") for button in elements}
        return 0 < len(ids) == len(elements) <= 25 and all(map(_valid_button, elements))
    return block["type"] == "rich_text" and bool(elements) and all(map(_valid_container, elements))


def _valid_button(button):
    label = button["text"]
    return (
        label["type"] == "plain_text"
        and 0 < len(label["text"]) <= 75
        and len(button.get("value", "")) <= 2000
    )


def _valid_container(container):
    leaves = container.get("elements")
    return container["type"] in _CONTAINERS and bool(leaves) and all(map(_valid_leaf, leaves))


def _valid_leaf(leaf):
    if not set(leaf.get("style", {})) <= {"bold", "italic", "strike", "code"}:
        return False
    if leaf["type"] == "link":
        return 0 < len(leaf["url"]) <= 3000
    return leaf["type"] in _MENTIONS or (leaf["type"] == "text" and bool(leaf["text"]))


def _of_type(message, kind):
    blocks = [block for block in message.get("blocks", []) if block["type"] == kind]
    return [element for block in blocks for element in block["elements"]]


def leaves(message):
    return [leaf for container in _of_type(message, "rich_text") for leaf in container["elements"]]


def buttons(message):
    return _of_type(message, "actions")


def visible_text(message):
    if not message.get("blocks"):
        return html.unescape(message["text"])
    return "\n".join(
        "".join(leaf.get("text", leaf.get("url", "")) for leaf in container["elements"])
        for container in _of_type(message, "rich_text")
    )


def mentions(params, blocks):
    """Whom a write notifies. The top-level text counts even when blocks hide it."""
    text = params.get("text", "")
    found = re.findall(r"<([@!][^>|]+)", text)
    if params.get("link_names") in ("true", "1") or params.get("parse") == "full":
        found += re.findall(r"@\w+", text)
    return found + [
        leaf["type"] for leaf in leaves({"blocks": blocks}) if leaf["type"] in _MENTIONS
    ]
