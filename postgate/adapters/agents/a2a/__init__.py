"""Agents behind A2A 1.x, over its JSON-RPC binding."""

from postgate.adapters.agents.a2a.agent import A2A

__all__ = ["A2A"]
