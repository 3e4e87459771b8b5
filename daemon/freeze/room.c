#include "daemon/freeze/room.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/base/units.h"
#include "daemon/process/memory_limits.h"
#include "daemon/process/status.h"

// The copy and its parent, and some for the process's own next threads.
enum { TASKS_NEEDED = 2 + 4 };

static uint64_t bytes_of(const char *status, const char *key)
{
    return (uint64_t)MAX(status_number(status, key, 0), 0) << 10;
}

static int compare(uint64_t needed, uint64_t available, const char *where, struct error *error)
{
    if (needed <= available)
        return 0;
    return error_set(error, ENOMEM,
                     "a copy of it may take %s, and only %s is free %s; free some memory, or raise "
                     "the limit",
                     units_bytes((double)needed).text, units_bytes((double)available).text, where);
}

int room_check(pid_t thread, uint64_t bytes_to_save, uint64_t *reserve, struct error *error)
{
    char *status = status_read(AT_FDCWD, "/proc/%d/status", thread);
    uint64_t copy =
        bytes_of(status, "RssAnon") + bytes_of(status, "VmSwap") + bytes_of(status, "VmPTE");
    uint64_t committed = bytes_of(status, "VmData") + bytes_of(status, "VmStk");

    free(status);
    *reserve = copy / 8;
    if (memory_limits_tasks_left(thread) < TASKS_NEEDED)
        return error_set(error, EDQUOT,
                         "its cgroup has no room for a copy among its processes; raise pids.max");

    int result = compare(copy + *reserve + bytes_to_save, memory_limits_of(thread).available,
                         "on the machine or in its cgroup", error);
    if (result == 0)
        result =
            compare(bytes_to_save, memory_limits_shared().available, "in heaptap's cgroup", error);
    if (result == 0)
        result = compare(committed + *reserve + bytes_to_save, memory_limits_uncommitted(),
                         "under vm.overcommit_memory=2", error);
    return result;
}

bool room_is_left(pid_t copy, uint64_t reserve)
{
    return memory_limits_of(copy).available >= reserve;
}
