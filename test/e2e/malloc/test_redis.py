"""Debian's redis-server, which is stripped, uses jemalloc, forks, and rewrites its arguments."""

import re
from pathlib import Path

import pytest

from attached import changed_code, differs_outside_padding
from daemon import read_until, socket_path, start_daemon, start_session
from harness import HEAPTAP, compile_program, finish, heaptap, run, start, tool, wait_until

REQUESTS = 20_000
WRAPPERS = ["zmalloc", "zmalloc_usable", "ztrymalloc_usable", "zcalloc"]

# jemalloc's size classes are at most a quarter apart, and redis counts the rounded sizes. These
# values, with the header that redis adds, lose under 3% to that.
VALUE_SIZE = 1000


class Redis:
    def __init__(self, env=None, launcher=(HEAPTAP, "exec", "--")):
        # The server is this program under another name. The package that adds the name also starts
        # a system service.
        program = Path("redis-server").resolve()
        program.symlink_to(tool("redis-check-rdb"))
        self.socket = socket_path().with_name("redis")
        self.process = start(
            *launcher, program, "--port", 0, "--unixsocket", self.socket, "--save", "", env=env,
        )
        read_until(self.process.stdout, "eady to accept connections")

    def ask(self, *words):
        return run(tool("redis-cli"), "-s", self.socket, *words).stdout.strip()

    def info(self, field):
        return re.search(rf"^{field}:(\S+)", self.ask("info"), re.MULTILINE)[1]

    def start_load(self, test, requests=REQUESTS):
        return start(
            tool("redis-benchmark"), "-s", self.socket, "-q", "-t", test, "-n", requests,
            "-d", VALUE_SIZE, "-r", 100_000_000, "-c", 4, "-P", 16,
        )

    def save(self):
        Path("dump.rdb").unlink(missing_ok=True)
        assert self.ask("bgsave") == "Background saving started"
        wait_until(lambda: self.info("rdb_bgsave_in_progress") == "0")
        assert self.info("rdb_last_bgsave_status") == "ok"
        run(tool("redis-check-rdb"), "dump.rdb")


def test_redis_serves_through_three_sessions_whose_growth_agrees_with_its_own():
    redis = Redis()
    pid = redis.process.pid
    start_daemon()

    for target in (["-p", pid], ["-n", "redis-server"], ["-p", pid, "--transport", "socket"]):
        session = start_session(*target, "-o", "redis.heaptap", interval="4k")
        before = int(redis.info("used_memory"))
        load = redis.start_load("set,get")
        redis.save()
        assert finish(load).returncode == 0
        growth = int(redis.info("used_memory")) - before
        profile = session.stop()

        # About 5,000 samples give a standard error of 1.4%. The bounds allow five of them.
        ours = sum(s.values["inuse_space"] for s in profile.samples if s.labels["pid"] == str(pid))
        print(f"used_memory grew by {growth}, and the profile by {ours}")
        assert growth > 0.99 * REQUESTS * VALUE_SIZE
        assert 0.89 < ours / growth < 1.05

        # pprof keeps the wrappers, and the other formats charge their callers.
        assert sum(profile.total(name, "inuse_space") for name in WRAPPERS) > 0.9 * ours
        folded = heaptap("report", "redis.heaptap", "-o", "-", "--format", "folded").stdout
        stacks = [line.rsplit(" ", 1) for line in folded.splitlines()]
        assert not [stack for stack, _ in stacks if re.search(r";z\w*alloc\w*$", stack)]
        assert "readQueryFromClient" in max(stacks, key=lambda entry: int(entry[1]))[0]

    assert int(redis.ask("dbsize")) > 0.99 * 3 * REQUESTS
    redis.ask("shutdown", "nosave")
    assert finish(redis.process).returncode == 0


def test_a_plain_redis_is_attached_to_under_load_and_its_growth_agrees_with_its_own():
    redis = Redis(launcher=())
    pid = redis.process.pid
    reader = redis.start_load("get", requests=10**9)
    wait_until(lambda: int(redis.info("keyspace_misses")))

    session = start_session("-p", pid, interval="4k")
    before = int(redis.info("used_memory"))
    assert finish(redis.start_load("set")).returncode == 0
    growth = int(redis.info("used_memory")) - before
    ours = sum(sample.values["inuse_space"] for sample in session.stop().samples)

    assert growth > 0.99 * REQUESTS * VALUE_SIZE
    assert 0.89 < ours / growth < 1.05
    assert reader.poll() is None and redis.info("total_error_replies") == "0"
    wait_until(lambda: not changed_code(pid, differs_outside_padding))


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-random"])
@pytest.mark.parametrize("leaks", [False, True])
def test_a_full_redis_that_is_joined_late_has_no_suspect_but_a_planted_leak(policy, leaks):
    library = compile_program("planted_leak.c", "-shared", "-fPIC")
    redis = Redis({"LD_PRELOAD": library} if leaks else None)
    redis.ask("config", "set", "maxmemory-policy", policy)
    redis.ask("config", "set", "maxmemory", "100mb")
    redis.start_load("set", requests=10**9)
    wait_until(lambda: int(redis.info("evicted_keys")) > 10_000)

    heaptap("record", "-p", redis.process.pid, "-d", "4s", "--seed", 1, "-o", "redis.heaptap")
    report = heaptap("report", "redis.heaptap").stdout
    assert re.findall(r"iB/s .* (\w+)  \S+$", report, re.M) == ["planted_leak"] * leaks, report
    assert not (leaks and "the process's memory is flat" in report), report
