"""The profilers that are timed, each with the allocator whose unprofiled run is its baseline."""

from dataclasses import dataclass, field

from bench.harness import KIB, Options
from bench.tables import interval_name

FINE, COARSE, EXACT = 4 * KIB, 512 * KIB, 1


@dataclass(frozen=True)
class Profiler:
    name: str
    baseline: "Profiler | None" = field(default=None, compare=False)
    variables: tuple[str, ...] = ()  # for the program alone
    interval: int = 0  # of heaptap's session, if it has one
    shrink: int = 1  # a slow profiler gets so many times fewer pairs, where time is by the pair
    output: str = ""  # a glob for the file that shows a peer to have been at work

    def launcher(self, options: Options) -> list[str]:
        if self == HEAPTRACK:
            # Its preload leaves the environment of the first program that loads it.
            return ["heaptrack", "--raw", "-o", "heaptrack", "./static_stopwatch"]
        # No peer searches for leaks, which `-i 1` would imply.
        record = options.record(self.interval, "--no-leaks") if self.interval else []
        return [*record, "./stopwatch"]


GLIBC = Profiler("glibc")
JEMALLOC = Profiler("jemalloc", variables=("LD_PRELOAD=libjemalloc.so.2",))
TCMALLOC = Profiler("tcmalloc", variables=("LD_PRELOAD=libtcmalloc.so.4",))
HEAPTRACK = Profiler("heaptrack", GLIBC, shrink=10, output="heaptrack.raw.*")


def idle_heaptap(options: Options) -> Profiler:
    return Profiler("heaptap, idle", GLIBC, (f"LD_PRELOAD={options.shim}",))


def heaptap(interval: int) -> Profiler:
    return Profiler(f"heaptap, {interval_name(interval)}", GLIBC, interval=interval,
                    shrink=2 if interval == EXACT else 1)


def samplers(interval: int) -> list[Profiler]:
    """heaptap's peers at that interval."""
    shrink = 10 if interval == FINE else 1
    jemalloc = f"MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:{interval.bit_length() - 1}"
    tcmalloc = f"TCMALLOC_SAMPLE_PARAMETER={interval}"
    return [
        Profiler(f"{allocator.name}, {interval_name(interval)}", allocator,
                 (*allocator.variables, setting), shrink=shrink, output=output)
        for allocator, setting, output in ((JEMALLOC, jemalloc, "jeprof.*.heap"),
                                           (TCMALLOC, tcmalloc, ""))
    ]
