"""Translations between the domain and the world outside."""
