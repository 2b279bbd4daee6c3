"""What a newcomer waits for: the demo on two cores, with no kernel compiled yet."""

from collections.abc import Iterator

from scripts.benchmark.timing import ASRCRF, Bench, Cost, Row, run

_BUDGET = Cost(cpu=240, wall=120)


def measure(bench: Bench) -> Iterator[Row]:
    shortened = "--system hmm hmm.rounds=4" if bench.quick else ""
    demo = f'NUMBA_CACHE_DIR="$PWD/kernels" {ASRCRF} run demo --jobs 2 {shortened} --out'
    first = run(f"{demo} first", bench.folder)
    yield Row("The first `asrcrf run demo`, compiling included", first, "the budget", _BUDGET, True)
    second = run(f"{demo} second", bench.folder)
    yield Row("The same with kernels compiled", second, "the first", first, wall=True)
