// The client's end of the queue of programs in common/ring.h. Both functions are safe in a signal
// handler and after vfork(), and keep errno.
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "common/ring.h"

enum { ON_PATH = INT_MIN };

// `name` is looked up from `folder`, which is a descriptor, AT_FDCWD or ON_PATH. Only EXEC_SPAWNED
// takes a `child`. Returns a ticket, or 0 if nothing was added.
uint32_t exec_queue_add(enum exec_kind kind, pid_t child, int folder, const char *name,
                        char *const *environment);
void exec_queue_withdraw(uint32_t ticket);
