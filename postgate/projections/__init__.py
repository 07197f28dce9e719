"""Read models: their rows, the audit queries and the rebuild."""
