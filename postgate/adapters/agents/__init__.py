"""One module per agent protocol, imported only when an agent uses it."""
