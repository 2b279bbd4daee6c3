from scripts.make_reference import PAGE, reference


def test_the_reference_is_current():
    is_current = PAGE.read_text("utf-8") == "".join(f"{line}\n" for line in reference())
    assert is_current, "run python -m scripts.make_reference"
