"""Each kind of `--cluster`, through the command."""

import json
import os
import signal
import socket
import sys
from unittest import mock

import psutil
import pytest
from distributed import LocalCluster

from asrcrf.data.corpus import Corpus
from asrcrf.data.data_dir import write_data_dir
from asrcrf.errors import InputError
from asrcrf.pipeline import workers
from asrcrf.pipeline.cluster import CLUSTERS, parse_cluster, started_lazily
from asrcrf.stages.corpora import DEMO_FOLDER, prepare_demo

QUICK = ["hmm.rounds=3", "hmm.flat-passes=3", "tri.rounds=3", "tri.leaves=150"]
FULL_BATCH = ["tri-hcrf.optimizer=lbfgs", "tri-hcrf.epochs=2", "--system=tri-hcrf"]


@pytest.fixture
def words(tmp_path):
    demo = prepare_demo()
    write_data_dir(tmp_path / "train", Corpus(demo.train.utterances[:70]))
    write_data_dir(tmp_path / "dev", Corpus(demo.dev.utterances[:6]))
    return (
        "run",
        "words",
        "train=train",
        "dev=dev",
        f"lexicon={DEMO_FOLDER / 'lexicon.txt'}",
        *QUICK,
    )


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_workers_make_the_very_model_that_threads_make(asrcrf, words, tmp_path):
    asrcrf(*words, *FULL_BATCH, "--out=threads")
    asrcrf(*words, *FULL_BATCH, "--out=workers", "--cluster=local:2")
    models = contents(tmp_path / "workers/models")
    assert models
    assert models == contents(tmp_path / "threads/models")
    ours, theirs = (
        json.loads((tmp_path / out / "results.json").read_text())[0]
        for out in ("workers", "threads")
    )
    assert ours["errors"] == theirs["errors"] < ours["tokens"]
    # The cache does not care who did the work, and so no scheduler is even looked for.
    again = asrcrf(*words, *FULL_BATCH, "--out=threads", f"--cluster={unused_address()}")
    assert "running" not in again.err


@pytest.fixture
def scheduler():
    """Dask changes our environment, which later tests' workers would inherit."""
    with (
        mock.patch.dict(os.environ),
        LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
    ):
        yield cluster


def test_a_joined_scheduler_does_the_work_until_it_has_no_workers(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE", 1.0)
    with started_lazily(parse_cluster(scheduler.scheduler_address), tmp_path) as joined:
        assert os.getpid() not in set(joined.map(lambda _: os.getpid(), range(9)))
        scheduler.sync(scheduler.workers[0].close)
        with pytest.raises(InputError, match="no worker for 1 s"):
            list(joined.map(abs, range(9)))
    assert scheduler.status.name == "running"


def test_a_scheduler_that_goes_away_ends_every_map_with_an_error(scheduler, tmp_path):
    with started_lazily(parse_cluster(scheduler.scheduler_address), tmp_path) as joined:
        begun = joined.map(abs, iter(range(99)))
        next(begun)
        joined._client.close()  # As Dask does, when it has tried to reconnect for 10 s.
        for results in (begun, joined.map(abs, [1])):
            with pytest.raises(InputError, match=r"cluster failed, or is gone.*resumes"):
                list(results)


def unused_address():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{ours.getsockname()[1]}"


# How each system's commands are called, and how they name a job.
QUEUES = {
    "slurm": ("sbatch", "scancel", "Submitted batch job $!", "#SBATCH"),
    "sge": ("qsub", "qdel", "$!", "#$ -"),
    "pbs": ("qsub", "qdel", "$!.server", "#PBS"),
}


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """Stand-ins for a system's commands, and its shipped preset cut down to one local worker."""

    def install(system, submitting, interface="lo"):
        submit, cancel, *_ = QUEUES[system]
        for name, lines in ((submit, submitting), (cancel, 'kill -- "-$1"')):
            (tmp_path / name).write_text(f"#!/bin/bash\n{lines}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        preset = CLUSTERS.shipped()[system].read_text().replace("cores: 8", "cores: 1")
        for key, value in {"interface": interface, "account": "speech", "queue": "long"}.items():
            preset = preset.replace(f"{key}:", f"{key}: {value}")
        (tmp_path / "my.yaml").write_text(preset)
        return parse_cluster(f"{tmp_path / 'my.yaml'}:1")

    return install


@pytest.mark.skipif(
    sys.platform != "linux", reason="the stand-ins need setsid and the interface lo"
)
@pytest.mark.parametrize("system", QUEUES)
def test_a_preset_starts_workers_through_its_queue(queue, system, tmp_path):
    *_, answer, directive = QUEUES[system]
    script = tmp_path / "submitted"
    run = f'cp "${{@: -1}}" "{script}"; setsid bash "{script}" &> /dev/null & echo "{answer}"'
    with started_lazily(queue(system, run), tmp_path) as queued:
        assert list(queued.map(lambda piece: piece + 1, range(5))) == [1, 2, 3, 4, 5]
        (worker,) = queued.map(lambda _: os.getpid(), [0])
        ports = psutil.Process(worker).net_connections()
        assert {port.laddr.ip for port in ports} == {"127.0.0.1"}
        assert [*queued.map(os.getenv, ["MALLOC_TRIM_THRESHOLD_"])] == [None]
    directives = [line for line in script.read_text().splitlines() if line.startswith(directive)]
    for value in ("12:00:00", "speech", "long"):
        assert any(line.endswith(value) for line in directives)


@pytest.mark.parametrize(
    ("submitting", "interface", "out", "cause"),
    [
        (
            "echo no such partition >&2; exit 1",
            "lo",
            "out",
            "submit workers to slurm.*no such part",
        ),
        ("echo closed for repairs", "lo", "out", "submit workers to slurm.*closed for repairs"),
        ("exit 1", "ib9", "out", "^cannot start the cluster.*'ib9' is not a valid network"),
        ("exit 1", "lo", "my run", "cannot hold the ' ' in .*my run"),
    ],
)
def test_workers_that_cannot_start_say_why(queue, tmp_path, submitting, interface, out, cause):
    with (
        pytest.raises(InputError, match=f"(?s){cause}"),
        started_lazily(queue("slurm", submitting, interface), tmp_path / out) as queued,
    ):
        list(queued.map(abs, [1]))


def test_a_queue_leaves_ctrl_c_to_the_command(queue, tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("dask_jobqueue")]:
        monkeypatch.delitem(sys.modules, name)
    before = signal.getsignal(signal.SIGINT)
    with pytest.raises(InputError), started_lazily(queue("slurm", "exit 1"), tmp_path) as queued:
        list(queued.map(abs, [1]))
    assert signal.getsignal(signal.SIGINT) is before


@pytest.mark.parametrize("spec", ["", "local", "local:0", "local:99999", "locl:2", "tcp://host"])
def test_a_malformed_cluster_is_refused_before_anything_runs(asrcrf, spec, tmp_path):
    asrcrf("run", "demo", f"--cluster={spec}", status=2)
    assert not (tmp_path / "exp").exists()


@pytest.mark.parametrize(
    ("preset", "cause"),
    [
        ("system: slurm", "must give jobs and cores and memory"),
        ("system: lsf\njobs: 1\ncores: 1\nmemory: 1GB", "line 1: unknown system"),
        ("system: pbs\njobs: many\ncores: 1\nmemory: 1GB", "line 2: expected a count"),
        ("system: pbs\njobs: 1\ncores: 1\nmemory: lots", "line 4: expected a size"),
        ("system: slurm\njobs: 1\ncores: 1\nmemory: 0GB", "line 4: expected a size"),
        ("system: pbs\nwalltim: 1", "did you mean 'walltime'"),
    ],
)
def test_a_faulty_preset_is_refused_by_line(asrcrf, tmp_path, preset, cause):
    (tmp_path / "my.yaml").write_text(preset)
    assert cause in asrcrf("run", "demo", "--cluster=my.yaml", status=1).err
