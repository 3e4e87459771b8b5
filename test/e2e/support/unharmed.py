"""Runs a program with and without heaptap, and insists that it cannot tell the difference."""

import re
from collections.abc import Sequence

from harness import Argument, Environment, Profile, record, run


def record_unharmed(
    *command: Argument,
    transport: str = "ring",
    interval: Argument = 1,
    options: Sequence[Argument] = (),
    env: Environment | None = None,
    status: int = 0,
) -> Profile:
    """Both runs must end with `status` and print the same."""
    plain = run(*command, env=env, status=status)
    profile = record(
        *command, interval=interval, options=["--transport", transport, *options], env=env,
        status=status,
    )
    assert profile.stdout == plain.stdout
    assert profile.stderr.startswith(plain.stderr)
    return profile


def live(profile: Profile, *sites: str) -> list[int]:
    """The bytes still live at each site."""
    return [profile.total(site, "inuse_space") for site in sites]


def pids(profile: Profile, *sites: str) -> set[str]:
    """The processes that allocated at any of these sites, or at all."""
    return {
        sample.labels["pid"]
        for sample in profile.samples
        if not sites or any(map(sample.passes_through, sites))
    }


def lost_samples(profile: Profile) -> int:
    """How many samples the summary says were lost."""
    counts = re.findall(r"lost ([\d,]+) sample", profile.stderr)
    return sum(int(count.replace(",", "")) for count in counts)
