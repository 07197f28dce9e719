"""Agents behind AG-UI: Pydantic AI, LangGraph and others."""

from postgate.adapters.agents.agui.agent import AGUI

__all__ = ["AGUI"]
