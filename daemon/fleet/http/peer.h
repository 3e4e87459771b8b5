// Who is at the other end of a TCP connection within this machine.
#pragma once

#include <sys/types.h>

// Gives the user who made the peer's socket. Returns 0 or a negative errno, which is -ENOENT if no
// process here holds that socket open.
int peer_find_user(int connection, uid_t *user);
