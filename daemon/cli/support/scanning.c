#include "daemon/cli/support/scanning.h"

#include <errno.h>

#include "daemon/base/units.h"
#include "daemon/leaks/search.h"
#include "daemon/process/descriptor.h"

// Several times what it takes the daemon to list one.
enum { NANOSECONDS_PER_BLOCK = 500 };

struct scanning {
    const struct remote *remote;
    const char *session;
    uint64_t time_to_list;
    int result;
    struct error *error;
};

// Lists the process with the lowest pid from that one on.
static bool list_from(struct scanning *scanning, pid_t pid, uint64_t timeout, struct scan *scan)
{
    Control__Request request = CONTROL__REQUEST__INIT;
    int file = -1;

    request.action = CONTROL__REQUEST__ACTION__LIST_BLOCKS;
    request.session = (char *)scanning->session;
    request.pid = (uint32_t)pid;
    scanning->result = remote_fetch(scanning->remote, &request, timeout, &file, scanning->error);

    bool is_listed = file >= 0 && scan_read(file, UINT32_MAX, scan);
    if (file >= 0 && !is_listed)
        scanning->result =
            error_set(scanning->error, EPROTO, "cannot read the daemon's list of blocks");
    descriptor_close(file);
    return is_listed;
}

// The process is stopped meanwhile.
static bool list(void *context, pid_t pid, struct scan *scan)
{
    struct scanning *scanning = context;

    if (list_from(scanning, pid, scanning->time_to_list, scan) && scan->facts.pid == pid)
        return true;
    scan_free(scan);
    return false;
}

static void deliver(void *context, struct scan *scan)
{
    struct scanning *scanning = context;
    Control__Request request = CONTROL__REQUEST__INIT;
    struct answer answer;
    int file = scan_write(scan);

    request.action = CONTROL__REQUEST__ACTION__TAKE_SCAN;
    request.session = (char *)scanning->session;
    request.pid = (uint32_t)scan->facts.pid;
    scanning->result =
        file < 0 ? error_set(scanning->error, -file, "cannot hand over the leaks: %m")
                 : remote_call(scanning->remote, &request, file, &answer, scanning->error);
    if (scanning->result == 0)
        answer_free(&answer);
    descriptor_close(file);
}

int scanning_search_session(const struct remote *remote, const char *session, struct error *error)
{
    struct scanning scanning = {remote, session, .error = error};
    struct scan scan;

    for (pid_t next = 0; scanning.result == 0 && list_from(&scanning, next, 0, &scan);) {
        scanning.time_to_list = SECOND / 2 + scan.blocks.count * NANOSECONDS_PER_BLOCK;
        next = scan.facts.pid + 1;
        search_for_leaks(&scan, &(struct scan_session){list, deliver, &scanning});
    }
    return scanning.result;
}
