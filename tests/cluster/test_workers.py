"""`map_shards` and `sum_shards` on real worker processes."""

import logging
import os
import signal
import time
import uuid

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from asrcrf.errors import InputError
from asrcrf.parallel import map_shards, sum_shards, threads
from asrcrf.pipeline import workers
from asrcrf.spool import Spool, scratch_space
from asrcrf.training.examples import _fewest_frames


def mapped(function, pieces):
    return list(map_shards(function, pieces))


@pytest.mark.parametrize("count", [0, 1, 7, 300])
def test_results_come_in_order_from_other_processes(on_workers, count):
    found = on_workers(mapped, lambda piece: (piece, os.getpid()), range(count))
    assert [piece for piece, _ in found] == list(range(count))
    assert os.getpid() not in {process for _, process in found}


def test_each_worker_gets_the_same_pieces_in_every_pass(on_workers):
    first, *later = (on_workers(mapped, lambda _: os.getpid(), range(100)) for _ in range(3))
    assert len(set(first)) == 2
    assert later == [first, first]


def test_sums_are_the_same_to_the_last_bit(on_workers):
    def terms(piece):
        return (np.random.default_rng(piece).normal(size=50).astype(np.float32),)

    (alone,) = sum_shards(terms, range(700))
    np.testing.assert_allclose(alone, np.sum([terms(each)[0] for each in range(700)], 0), atol=1e-3)
    with threads(3):
        np.testing.assert_array_equal(sum_shards(terms, range(700))[0], alone)
    np.testing.assert_array_equal(on_workers(sum_shards, terms, range(700))[0], alone)


def test_workers_read_a_spool_from_the_disk(on_workers, tmp_path):
    with scratch_space(tmp_path):
        spool = Spool(np.full(50_000, number) for number in range(6))
        found = on_workers(mapped, lambda part: sum(map(np.max, part)), [spool[:2], spool[2:]])
    assert found == [1, 14]


def test_a_spool_that_only_its_piece_holds_lasts_until_it_is_read(on_workers, tmp_path):
    def largest(spool):
        time.sleep(0.02)  # So that later pieces wait.
        return spool[0].max()

    with scratch_space(tmp_path):
        spools = (Spool([np.full(50_000, number)]) for number in range(12))
        assert on_workers(mapped, largest, spools) == list(range(12))


class Copy:
    """Differs each time that it is unpickled."""

    def __reduce__(self):
        return uuid.uuid4, ()


def test_maps_that_feed_one_another_are_loaded_once_on_each_worker(on_workers):
    first, second = Copy(), Copy()
    inner = on_workers(map_shards, lambda _: first, iter(range(40)))
    pairs = on_workers(mapped, lambda earlier: (earlier, second), inner)
    assert [len(set(copies)) for copies in zip(*pairs, strict=True)] == [2, 2]


def test_a_map_that_is_abandoned_leaves_the_workers_usable(on_workers, two_workers, tmp_path):
    model = np.arange(100_000)
    with scratch_space(tmp_path):
        assert next(on_workers(map_shards, lambda piece: model[piece], range(2000))) == 0
    assert on_workers(mapped, abs, [-1, -2]) == [1, 2]
    assert not two_workers._open_maps


def test_a_result_that_is_slow_to_fetch_is_not_fetched_again(on_workers, two_workers, monkeypatch):
    checks, check = iter(range(5000)), two_workers._workers
    monkeypatch.setattr(workers, "PATIENCE", 0.02)
    monkeypatch.setattr(two_workers, "_workers", lambda: (next(checks), check())[1])
    assert [*map(len, on_workers(mapped, bytes, [20_000_000]))] == [20_000_000]


def test_workers_keep_blas_to_one_thread_and_malloc_as_it_is(on_workers):
    def settings(_):
        pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
        return max(pool["num_threads"] for pool in pools), os.getenv("MALLOC_TRIM_THRESHOLD_")

    on_workers(mapped, lambda _: threadpool_limits(2) and None, range(2))
    assert on_workers(mapped, settings, range(2)) == [(1, None)] * 2


def test_a_bug_on_a_worker_keeps_its_kind_and_its_traceback(on_workers):
    def faulty(piece):
        return 1 / piece

    with pytest.raises(ZeroDivisionError) as caught:
        on_workers(mapped, faulty, [1, 0])
    assert "in faulty" in caught.value.__notes__[0]


def test_a_kernel_travels_by_name(on_workers):
    kernel = _fewest_frames

    def is_the_modules_own(_):
        from asrcrf.training import examples

        return kernel is examples._fewest_frames

    assert on_workers(mapped, is_the_modules_own, [0]) == [True]


def test_a_workers_warning_and_refusal_reach_the_user(on_workers, caplog):
    def work(piece):
        if piece == 5:
            raise InputError("utterance 5 is bad")
        logging.getLogger("asrcrf.work").warning("saw %d", piece)

    with pytest.raises(InputError, match=r"^utterance 5 is bad$"):
        on_workers(mapped, work, range(200))
    assert caplog.messages == [f"saw {piece}" for piece in range(5)]


def test_a_worker_with_other_code_or_without_the_disk_is_refused(
    on_workers, two_workers, monkeypatch, tmp_path
):
    with monkeypatch.context() as patch:
        patch.setattr(workers, "_code_digest", lambda: "another")
        with pytest.raises(InputError, match="another version of asrcrf"):
            on_workers(mapped, abs, [1])
    monkeypatch.setattr(two_workers, "_folder", tmp_path / "not mounted")
    with pytest.raises(InputError, match=r"cannot see .*not mounted"):
        on_workers(mapped, abs, [1])


def test_a_local_cluster_listens_on_loopback_alone_and_encrypts(on_workers, two_workers):
    started = on_workers(mapped, lambda _: os.getpid(), range(4))
    addresses = {
        connection.laddr.ip
        for process in {os.getpid(), *started}
        for connection in psutil.Process(process).net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert addresses == {"127.0.0.1"}
    assert all(address.startswith("tls://") for address in two_workers._workers())


def test_a_killed_workers_pieces_are_done_by_another(on_workers, two_workers, tmp_path):
    def die_once(piece):
        if piece == 9 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return piece

    assert on_workers(mapped, die_once, range(30)) == list(range(30))
    assert (tmp_path / "died").exists()
    two_workers._client.wait_for_workers(2)
