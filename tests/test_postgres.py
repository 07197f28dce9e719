import psycopg
import pytest

from tests.postgres import create_database, drop_database, query


def test_a_copy_has_its_templates_rows_and_is_dropped_while_in_use(postgres, empty_database_url):
    query(empty_database_url, "CREATE TABLE kept AS SELECT 42")
    copy = create_database(postgres, template=empty_database_url)
    with psycopg.connect(copy, autocommit=True) as connection:
        assert connection.execute("SELECT * FROM kept").fetchall() == [(42,)]
        drop_database(copy)
    with pytest.raises(psycopg.OperationalError, match="does not exist"):
        query(copy, "SELECT 1")
