from tests.commands import asrcrf  # noqa: F401
