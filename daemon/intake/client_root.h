// The file system as a client sees it, which lasts after the client has ended. Any thread may use
// one, and it never changes.
#pragma once

#include <stdatomic.h>
#include <sys/types.h>
#include <time.h>

#include "daemon/process/process.h"

struct client_root {
    int folder;    // negative if it is unknown, and then ours stands in
    int mounts;    // its mount namespace, which the kernel would take apart with its last process
    pid_t own_pid; // in its own pid namespace
    uid_t user;
    time_t started; // in seconds since 1970, rounded down
    atomic_uint users;
};

// Call it while the client waits for its session config.
struct client_root *client_root_open(const struct process *process, uid_t user);
struct client_root *client_root_share(struct client_root *root);
void client_root_release(struct client_root *root); // it may be NULL

// Opens a regular file for reading, with the calling thread's rights, or returns -1. Symbolic links
// stay within the root. `flags` may have O_NOFOLLOW.
int client_root_open_file(const struct client_root *root, const char *path, int flags);

// The same for a descriptor that was opened with O_PATH, which it takes. Opening a device could
// have effects.
int client_root_open_place(int place);
