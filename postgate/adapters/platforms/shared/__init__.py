"""Plumbing that platform adapters have in common."""
