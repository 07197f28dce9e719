"""The schema's history, by Alembic."""

from pathlib import Path

FOLDER = Path(__file__).parent


def newest_revision() -> str:
    """From the file names, since importing Alembic would slow every start."""
    return max(path.name.partition("_")[0] for path in (FOLDER / "versions").glob("[0-9]*.py"))


def script(name: str) -> str:
    """SQL from the `sql` folder, with the colons that SQLAlchemy would bind made literal."""
    return (FOLDER / "sql" / name).read_text().replace(":", r"\:")
