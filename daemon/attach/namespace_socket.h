// A socket that a process can reach whatever its root folder, user or network namespace.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "daemon/base/error.h"

// Listens in the abstract namespace of the process's network namespace. `name` starts with @, which
// stands for the NUL, and the address is the whole sockaddr_un, padded with zeros. Returns a stream
// socket that does not block, or a negative errno. Anyone in that namespace can connect to it. The
// error is a clause that completes "cannot attach to 4211 (nginx): ".
int namespace_socket_listen(pid_t pid, const char *name, struct error *error);

// The inode of its network namespace, or 0 if we may not know.
uint64_t namespace_socket_identity(pid_t pid);
