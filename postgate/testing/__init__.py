"""Test an agent with no database and no chat."""

from postgate.testing.recording import Prompt, RecordingReply, Step
from postgate.testing.running import make_request, run_agent

__all__ = ["Prompt", "RecordingReply", "Step", "make_request", "run_agent"]
