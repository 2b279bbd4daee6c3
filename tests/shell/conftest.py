from tests.commands import asrcrf, shell  # noqa: F401
