"""Agents that speak the Agent Client Protocol, version 1, as child processes."""

from postgate.adapters.agents.acp.agent import ACP

__all__ = ["ACP"]
