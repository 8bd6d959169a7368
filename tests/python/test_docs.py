import generate_operators


def test_the_operator_table_is_current():
    assert generate_operators.PAGE.read_text() == generate_operators.render(), "run docs/generate_operators.py"
