"""Intake, turns, control and supervision."""
