"""The HTTP server: webhooks, health checks, the API and the pages."""
