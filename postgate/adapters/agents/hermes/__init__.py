"""Hermes Agent, through the runs API of its API server."""

from postgate.adapters.agents.hermes.agent import Hermes

__all__ = ["Hermes"]
