"""The only code that writes content to a platform."""
