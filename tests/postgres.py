"""Throwaway databases on a real server."""

import uuid
from urllib.parse import urlsplit

import psycopg
from psycopg.sql import SQL, Identifier


def create_database(server_url, template=None):
    """The URL of a new database: empty, or a copy of `template` (a database's name or URL)."""
    name = f"test_{uuid.uuid4().hex}"
    source = _name_in(template) if template else "template0"
    _execute(server_url, "CREATE DATABASE {} TEMPLATE {}", name, source)
    return _with_database(server_url, name)


def drop_database(url):
    """Drop the database that `url` names, whoever is still connected."""
    _execute(url, "DROP DATABASE IF EXISTS {} WITH (FORCE)", _name_in(url))


def query(url, statement):
    """The rows of one statement, on a connection of its own."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def _execute(url, statement, *names):
    query(_with_database(url, "postgres"), SQL(statement).format(*map(Identifier, names)))


def _name_in(url):
    return urlsplit(url).path.removeprefix("/")


def _with_database(url, name):
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}/{name}?{parts.query}".removesuffix("?")
