"""What the kit checks. Each check is named for what it expects."""
