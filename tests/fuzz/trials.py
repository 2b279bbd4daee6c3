"""Numbered trials, each of which damages one input. A trial says whether that was accepted.

It raises if the input met anything but a proper refusal.
"""

import traceback
import warnings
from contextlib import chdir, contextmanager
from pathlib import Path
from random import Random

from numba.core.errors import NumbaError

from asrcrf.errors import InputError
from tests.fuzz.calls import CALLS
from tests.fuzz.files import FORMATS
from tests.fuzz.mutations import changed_file, changed_value

TARGETS = [*FORMATS, *CALLS]


@contextmanager
def trials(target, folder):
    """Gives a function of a trial's number. The undamaged inputs must all be accepted first."""
    with chdir(folder), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        yield _file_trials(*FORMATS[target]) if target in FORMATS else _call_trials(CALLS[target]())


def _file_trials(write_samples, read_and_use):
    write_samples(Path.cwd())
    paths = sorted(path for path in Path().rglob("*") if path.is_file())
    for path in paths:
        list(read_and_use(path))

    def trial(number):
        random = Random(number)
        path = random.choice(paths)
        sound, is_read = path.read_bytes(), False
        path.write_bytes(damaged := changed_file(path.name, sound, random))
        try:
            for _ in read_and_use(path):
                is_read = True
        except InputError as error:
            # The name may be that of a file which this one points to, or must agree with.
            names = {"cannot read ", *(each.parts[0] for each in paths)}
            assert is_read or any(name in str(error) for name in names), f"unnamed: {error}"
            return False
        except BaseException as error:
            error.add_note(f"{path} held {damaged[:2000]!r}")
            raise
        finally:
            path.write_bytes(sound)
        return True

    return trial


def _call_trials(calls):
    for function, arguments in calls:
        function(*arguments)

    def trial(number):
        random = Random(number)
        function, arguments = random.choice(calls)
        arguments = list(arguments)
        place = random.randrange(len(arguments))
        arguments[place] = changed_value(arguments[place], random)
        try:
            function(*arguments)
        except Exception as error:
            if isinstance(error, AssertionError | MemoryError) or _is_from_a_kernel(error):
                error.add_note(f"argument {place} was {arguments[place]!r:.2000}")
                raise
            return False  # Python's own errors are a fair answer to a wrong argument.
        return True

    return trial


def _is_from_a_kernel(error):
    """The message is that of NUMBA_BOUNDSCHECK=1."""
    place = traceback.extract_tb(error.__traceback__)[-1].filename
    is_numbas = isinstance(error, NumbaError) or "numba" in Path(place).parts
    return is_numbas or str(error) == "index is out of bounds"
