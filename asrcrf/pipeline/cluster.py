"""What `--cluster` names: Dask workers to start on this machine or through a queue, or to join."""

import importlib.util
import logging
import re
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

from asrcrf.errors import InputError, UsageError, unknown
from asrcrf.parallel import Workers
from asrcrf.pipeline.document import Blank, Items, Node, Text, expect, read_document
from asrcrf.pipeline.shelves import Shelf
from asrcrf.progress import NOTE

logger = logging.getLogger(__name__)

Connect = Callable[[Path], AbstractContextManager[Any]]  # From a run's folder to a Dask client.

CLUSTERS = Shelf("cluster", "conf/clusters", "conf/clusters")
MOST_WORKERS = 10_000

_SYSTEMS = {"slurm": "SLURMCluster", "sge": "SGECluster", "pbs": "PBSCluster"}
_COUNTS, _LISTS = ("jobs", "cores"), ("job-extra-directives", "job-script-prologue")
_NEEDED = ("system", *_COUNTS, "memory")
_KEYS = (*_NEEDED, *_LISTS, "walltime", "queue", "account", "interface", "python")
_SIZE = r"(?=.*[1-9])[0-9]+(\.[0-9]+)? ?[MGT]i?B?"
_EXTRA = ("distributed", "dask_jobqueue", "cryptography")
_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A worker is as well off with its own shards as another would be after fetching them.
    "distributed.scheduler.work-stealing": False,
    "distributed.comm.timeouts.connect": "10s",
    # Dask's value makes malloc ask the system afresh for every large array.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}
_WEB_PORT = "127.0.0.1:0"  # Dask always opens a port for web pages, by default to everyone.
_NO_WEB_PAGES = {"dashboard_address": _WEB_PORT, "dashboard": False}


def parse_cluster(spec: str) -> Connect:
    """Check `spec`, and start nothing."""
    if not all(map(importlib.util.find_spec, _EXTRA)):
        raise InputError("--cluster needs Dask: pip install 'asrcrf[cluster]'")
    if re.fullmatch(r"(tcp|tls)://.+:[0-9]{1,5}", spec):
        return partial(_joined, spec)
    name, count = spec, None
    if counted := re.fullmatch(r"(.+):([0-9]+)", spec):
        name, count = counted[1], _count(Text(None, 0, counted[2]))
    if name == "local" and count:
        return partial(_local, count)
    shipped = CLUSTERS.shipped()
    if not (path := shipped.get(name, Path(name).expanduser())).is_file():
        raise UsageError(
            f"--cluster takes local:N, tcp://HOST:PORT, {', '.join(shipped)} or a preset's file, "
            f"not {spec!r}"
        )
    settings = _read_preset(path)
    return partial(_queued, settings | {"jobs": count or settings["jobs"]})


@contextmanager
def started_lazily(connect: Connect, folder: Path) -> Iterator[Workers]:
    """Workers that start when they are first needed, so that a cached run starts none."""
    import dask

    from asrcrf.pipeline.workers import DaskWorkers

    def start() -> Any:
        try:
            return started.enter_context(connect(folder))
        except InputError:
            raise
        except Exception as error:  # Dask has no one kind of error for a setting that it refuses.
            raise InputError(f"cannot start the cluster: {error}") from error

    with dask.config.set(_SETTINGS), ExitStack() as started:
        yield DaskWorkers(start, folder)


@contextmanager
def _joined(address: str, _: Path) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"cannot join a Dask scheduler at {address} ({error}); start one with `dask scheduler`"
        ) from None
    with client:
        yield client


@contextmanager
def _local(count: int, _: Path) -> Iterator[Any]:
    from distributed import LocalCluster

    with _ctrl_c_kept_from_children():
        cluster = LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,  # Else any user of this machine could run code as ours.
            memory_limit=0,  # Dask would count mapped files as memory, and stop a worker for them.
            dashboard_address=None,
            scheduler_kwargs=_NO_WEB_PAGES,
            worker_dashboard_address=None,
            silence_logs=logging.CRITICAL,
        )
    with cluster, _client_of(cluster) as client:
        yield client


@contextmanager
def _ctrl_c_kept_from_children() -> Iterator[None]:
    """Threads started within, and their processes, never see it. The run stops its own workers."""
    resource_tracker.ensure_running()  # Starting it later would lift the mask.
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


@contextmanager
def _queued(settings: dict[str, Any], folder: Path) -> Iterator[Any]:
    import dask

    on_ctrl_c = signal.getsignal(signal.SIGINT)
    import dask_jobqueue

    signal.signal(signal.SIGINT, on_ctrl_c)  # The import's own handler exits with status 0.
    logs = folder.absolute() / "logs" / "workers"
    if unsafe := re.search(r"[^\w./+,:=@~-]", str(logs)):  # dask-jobqueue quotes no path.
        raise InputError(
            f"a job's script cannot hold the {unsafe[0]!r} in {folder.absolute()}; "
            "choose another --out"
        )
    logs.mkdir(parents=True, exist_ok=True)
    options: dict[str, Any] = {"python": shlex.quote(sys.executable)} | settings
    kind, jobs = getattr(dask_jobqueue, _SYSTEMS[options.pop("system")]), options.pop("jobs")
    options["job_script_prologue"] = [
        *settings.get("job_script_prologue", ()),
        f"export DASK_INTERNAL_INHERIT_CONFIG={dask.config.serialize(_SETTINGS)}",
    ]
    cluster = kind(
        processes=options["cores"],
        security=True,
        shared_temp_directory=str(logs),  # For the keys, which only their owner can read.
        log_directory=str(logs),
        worker_extra_args=[
            "--memory-limit=0",
            "--no-dashboard",
            f"--dashboard-address={_WEB_PORT}",
        ],
        scheduler_options=_NO_WEB_PAGES,
        silence_logs=logging.CRITICAL,
        **options,
    )
    with cluster, _client_of(cluster) as client:
        try:
            cluster.sync(_submit, cluster, jobs)
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"cannot submit workers to {settings['system']}: {error}") from None
        logger.log(NOTE, "waiting for the first of %d jobs; their logs go to %s", jobs, logs)
        client.wait_for_workers(1)
        yield client


async def _submit(cluster: Any, jobs: int) -> None:
    """Called from outside Dask's loop, `scale` would let a refusal go unnoticed."""
    from distributed import Status

    logging.getLogger("tornado.application").setLevel(logging.CRITICAL)  # It would repeat it.
    cluster.scale(jobs=jobs)
    try:
        await cluster
    finally:
        for job in cluster.workers.values():
            if job.status == Status.created:  # Else closing the cluster fails too.
                job.status = Status.failed


def _client_of(cluster: Any) -> Any:
    from distributed import Client

    return Client(cluster, set_as_default=False, direct_to_workers=True)


def _read_preset(path: Path) -> dict[str, Any]:
    table = read_document(path)
    table.allow_only(_KEYS, "setting")
    given = {key: node for key, node in table.entries.items() if not isinstance(node, Blank)}
    if missing := [key for key in _NEEDED if key not in given]:
        raise table.error(f"a cluster's preset must give {' and '.join(missing)}")
    settings = {key.replace("-", "_"): _value(key, node) for key, node in given.items()}
    settings["system"] = settings["system"].lower()
    if settings["system"] not in _SYSTEMS:
        raise given["system"].error(unknown("system", settings["system"], _SYSTEMS))
    if settings["system"] == "sge":
        settings["project"] = settings.pop("account", None)
    return settings


def _value(key: str, node: Node) -> Any:
    if key in _LISTS:
        return [expect(item, Text).text for item in expect(node, Items).items]
    text = expect(node, Text)
    if key == "memory" and not re.fullmatch(_SIZE, text.text, re.I):
        raise node.error(f"expected a size such as 16GB, not {text.text!r}")
    return _count(text) if key in _COUNTS else text.text


def _count(node: Text) -> int:
    if not (re.fullmatch("[0-9]{1,9}", node.text) and 1 <= int(node.text) <= MOST_WORKERS):
        raise node.error(f"expected a count from 1 to {MOST_WORKERS:,}, not {node.text!r}")
    return int(node.text)
