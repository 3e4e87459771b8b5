// Whose rights the daemon uses to open a file. A root daemon that works for a user opens only
// what that user could open.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "daemon/base/array.h"

struct rights {
    uid_t user;
    gid_t group;
    ARRAY(gid_t) groups;
};

// Reads those of a socket's peer, as they were when it connected. Returns 0 or a negative errno.
int rights_of_peer(int socket, struct rights *rights, pid_t *pid);

struct rights rights_copy(const struct rights *rights);
void rights_free(struct rights *rights);

// Makes the calling thread, and no other, use files with these rights. It does nothing in a daemon
// that is not root, which serves only its own user.
void rights_assume(const struct rights *rights);

// Gives the thread the daemon's own rights again.
void rights_resume(void);

// Whether a root daemon may look into a process's address space for this user, as the kernel would
// judge it for the user. Otherwise it is true, since the kernel judges each read.
bool rights_reach_process(const struct rights *rights, pid_t pid);
