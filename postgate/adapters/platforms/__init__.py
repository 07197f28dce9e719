"""One package per chat platform, imported only when a channel uses it."""
