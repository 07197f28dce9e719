"""Postgres: tables, the event log, leases, wake-ups and the embedded server."""
