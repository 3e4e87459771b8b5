#include "daemon/process/memory_limits.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "daemon/base/memory.h"

// The two versions of cgroups differ only in their names.
struct hierarchy {
    const char *controller; // as /proc/self/cgroup has it
    const char *mount;
    const char *limit, *soft_limit, *usage;
    const char *cache[2]; // in memory.stat
};

static const struct hierarchy HIERARCHIES[] = {
    {"::",
     "/sys/fs/cgroup",
     "memory.max",
     "memory.high",
     "memory.current",
     {"active_file ", "inactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     NULL,
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
};

static const struct hierarchy TASK_HIERARCHIES[] = {
    {"::", "/sys/fs/cgroup", "pids.max", NULL, "pids.current"},
    {":pids:", "/sys/fs/cgroup/pids", "pids.max", NULL, "pids.current"},
};

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

uint64_t memory_limits_own(void)
{
    struct rlimit space = {RLIM_INFINITY};
    struct rlimit data = {RLIM_INFINITY};

    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_DATA, &data);
    return least(space.rlim_cur, data.rlim_cur);
}

// The number that follows `key` at the start of a line.
static uint64_t read_number(const char *folder, const char *name, const char *key,
                            uint64_t if_absent)
{
    char *path = memory_format("%s/%s", folder, name);
    FILE *stream = fopen(path, "re");
    uint64_t result = if_absent;
    char line[128];

    free(path);
    while (stream && fgets(line, sizeof line, stream)) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *end;
        uint64_t number = strtoull(line + strlen(key), &end, 10);
        result = end == line + strlen(key) ? if_absent : number;
        break;
    }
    if (stream)
        fclose(stream);
    return result;
}

static void apply_cgroup(struct shared_memory_limit *shared, const struct hierarchy *hierarchy,
                         const char *folder)
{
    uint64_t limit = read_number(folder, hierarchy->limit, "", UINT64_MAX);

    if (hierarchy->soft_limit)
        limit = least(limit, read_number(folder, hierarchy->soft_limit, "", UINT64_MAX));
    if (limit > INT64_MAX / 2)
        return;

    uint64_t used = read_number(folder, hierarchy->usage, "", 0);
    for (size_t i = 0; i < COUNT_OF(hierarchy->cache) && hierarchy->cache[i]; i++)
        used -= least(used, read_number(folder, "memory.stat", hierarchy->cache[i], 0));
    shared->total = least(shared->total, limit);
    shared->available = least(shared->available, limit - least(limit, used));
}

// In a container the path may not exist, and the mount itself is the cgroup.
static void apply_ancestors(struct shared_memory_limit *shared, const struct hierarchy *hierarchy,
                            const char *path)
{
    char *folder = memory_format("%s%.*s", hierarchy->mount, (int)strcspn(path, "\n"), path);

    for (; strlen(folder) >= strlen(hierarchy->mount); *strrchr(folder, '/') = '\0')
        apply_cgroup(shared, hierarchy, folder);
    free(folder);
}

static struct shared_memory_limit apply_cgroups(struct shared_memory_limit shared, pid_t pid,
                                                const struct hierarchy versions[2])
{
    char *path =
        pid ? memory_format("/proc/%d/cgroup", pid) : memory_copy_text("/proc/self/cgroup");
    FILE *stream = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;

    while (stream && getline(&line, &capacity, stream) > 0) {
        const char *rest = strchrnul(line, ':');
        for (size_t i = 0; i < 2; i++) {
            size_t length = strlen(versions[i].controller);
            if (strncmp(rest, versions[i].controller, length) == 0)
                apply_ancestors(&shared, &versions[i], rest + length);
        }
    }
    free(line);
    free(path);
    if (stream)
        fclose(stream);
    return shared;
}

struct shared_memory_limit memory_limits_of(pid_t pid)
{
    const uint64_t unknown = UINT64_MAX >> 10;
    struct shared_memory_limit machine = {
        read_number("/proc", "meminfo", "MemTotal:", unknown) << 10,
        read_number("/proc", "meminfo", "MemAvailable:", unknown) << 10,
    };

    return apply_cgroups(machine, pid, HIERARCHIES);
}

struct shared_memory_limit memory_limits_shared(void)
{
    return memory_limits_of(0);
}

uint64_t memory_limits_uncommitted(void)
{
    enum { NEVER_OVERCOMMIT = 2 };

    if (read_number("/proc/sys/vm", "overcommit_memory", "", 0) != NEVER_OVERCOMMIT)
        return UINT64_MAX;
    uint64_t limit = read_number("/proc", "meminfo", "CommitLimit:", 0);
    return (limit - least(limit, read_number("/proc", "meminfo", "Committed_AS:", 0))) << 10;
}

uint64_t memory_limits_tasks_left(pid_t pid)
{
    struct shared_memory_limit none = {UINT64_MAX, UINT64_MAX};

    return apply_cgroups(none, pid, TASK_HIERARCHIES).available;
}
