"""A quick, seeded sample of what `python -m tests.fuzz` tries at length."""

import pytest

from tests.fuzz.trials import TARGETS, trials

SLOW = {"recognizer": 40, "python-training": 20, "kaldi-model": 40}


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_is_used_or_refused(target, tmp_path):
    with trials(target, tmp_path) as trial:
        accepted = {trial(number) for number in range(SLOW.get(target, 100))}
    assert accepted == {True, False}
