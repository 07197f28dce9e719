"""Metrics, traces and log lines. All three are fed by what this process commits to the log."""
