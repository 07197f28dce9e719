from tests.harnesses._table import PAGE, regenerated


def test_the_platform_table_is_up_to_date():
    page = PAGE.read_text()
    assert page == regenerated(page), "run python -m tests.harnesses._table"
