import pytest

from asrcrf import parallel
from asrcrf.pipeline.cluster import parse_cluster, started_lazily
from tests.commands import asrcrf  # noqa: F401


@pytest.fixture(scope="session")
def two_workers(tmp_path_factory):
    """Real processes, started once."""
    with started_lazily(parse_cluster("local:2"), tmp_path_factory.getbasetemp()) as workers:
        yield workers


@pytest.fixture
def on_workers(two_workers):
    """`on_workers(function, *arguments)` calls it with `map_shards` going to the workers."""

    def call(function, *arguments, **options):
        with parallel.on_cluster(two_workers):
            return function(*arguments, **options)

    return call
