"""The smallest agent. Run it with `kind: python` and `target: examples.echo:agent`."""

from postgate import Turn


async def agent(turn: Turn) -> str:
    return f"Hello {turn.sender.name}, you wrote: {turn.text}"
