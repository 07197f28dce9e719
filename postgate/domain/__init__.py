"""The rules of turns and delivery, and the adapter protocols. Nothing here does I/O."""
