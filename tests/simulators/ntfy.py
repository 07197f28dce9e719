"""The real ntfy, on loopback. Only topics named `open-...` need no token."""

import subprocess
from functools import cache

from tests.peers import conda_program, free_port
from tests.simulators.daemons import launch, server_folder

BOT_TOKEN, ADA_TOKEN = (f"tk_{letter * 29}" for letter in "ba")


@cache
def ntfy_server(*options):
    """Its address. Without options, it has no rate limit."""
    program, folder, port = conda_program("ntfy", "ntfy ==2.21.0"), server_folder(), free_port()
    url = f"http://127.0.0.1:{port}"
    (folder / "empty.yml").touch()
    hashed = subprocess.run(
        [program, "user", "hash"], input="pw\npw\n", capture_output=True, text=True, check=True
    ).stdout.split()[-1]
    settings = {
        "config": folder / "empty.yml",
        "listen-http": f"127.0.0.1:{port}",
        "base-url": url,
        "cache-file": folder / "cache.db",
        "cache-startup-queries": "pragma journal_mode = WAL; pragma synchronous = off;",
        "attachment-cache-dir": folder / "files",
        "auth-file": folder / "auth.db",
        "auth-default-access": "deny-all",
        "auth-users": f"bot:{hashed}:user,ada:{hashed}:user",
        "auth-tokens": f"bot:{BOT_TOKEN},ada:{ADA_TOKEN}",
        "auth-access": "bot:chat-*:rw,ada:chat-*:rw,bot:news-*:ro,everyone:open-*:rw",
        "visitor-subscription-limit": 1000,
    }
    if not options:
        settings["visitor-request-limit-burst"] = 1_000_000
    flags = [f"--{name}={value}" for name, value in settings.items()]
    launch([program, "serve", *flags, *options], folder, port)
    return url
