#include "daemon/process/rights.h"

#include <errno.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/base/error.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/pagemap.h"

static _Thread_local bool is_assumed;

int rights_of_peer(int socket, struct rights *rights, pid_t *pid)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return -errno;
    *rights = (struct rights){peer.uid, peer.gid};
    *pid = peer.pid;

    // The first call only measures.
    size = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) < 0 && errno == ERANGE) {
        gid_t *groups = array_extend(&rights->groups, size / sizeof *groups);
        if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
            rights->groups.count = 0;
    }
    return 0;
}

struct rights rights_copy(const struct rights *rights)
{
    struct rights copy = {rights->user, rights->group};

    array_for_each (group, &rights->groups)
        *array_push(&copy.groups) = *group;
    return copy;
}

void rights_free(struct rights *rights)
{
    array_free(&rights->groups);
}

// The C library's setgroups() would change every thread.
void rights_assume(const struct rights *rights)
{
    if (geteuid() != 0 || rights->user == 0)
        return;

    is_assumed = true;
    syscall(SYS_setgroups, rights->groups.count, rights->groups.items);
    setfsgid(rights->group);
    setfsuid(rights->user);
    if ((uid_t)setfsuid((uid_t)-1) != rights->user) {
        error_print("cannot act for user %u without CAP_SETUID; stopping", rights->user);
        _exit(1);
    }
}

// Root has no use for supplementary groups, so they are not restored.
void rights_resume(void)
{
    if (!is_assumed)
        return;

    is_assumed = false;
    setfsuid(0);
    setfsgid(getegid());
    syscall(SYS_setgroups, 0, NULL);
}

// With rights_assume() the thread keeps CAP_SYS_PTRACE, which lets it past a process's other groups
// and capabilities. It has none while its effective user is not root. Its real and saved users stay
// root, so the user can neither signal nor trace it.
bool rights_reach_process(const struct rights *rights, pid_t pid)
{
    bool was_assumed = is_assumed;

    if (geteuid() != 0 || rights->user == 0)
        return true;

    rights_assume(rights);
    int pagemap = syscall(SYS_setresuid, -1, rights->user, -1) == 0 ? pagemap_open(pid) : -1;
    descriptor_close(pagemap);
    syscall(SYS_setresuid, -1, 0, -1);
    if (was_assumed)
        rights_assume(rights);
    else
        rights_resume();
    return pagemap >= 0;
}
