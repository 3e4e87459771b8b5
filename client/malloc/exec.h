// Tells `heaptap record` of each program that this process runs. One that is static, or loses our
// environment, never says hello, and the daemon would not know that it is missing.
//
// The wrappers may run in a signal handler or in a child of vfork(). They take no lock, keep no
// state of their own, leave errno to the real call, and write only to the session's shared memory.
#pragma once

#include "client/base/system.h"
#include "client/loader/redirect.h"

extern HIDDEN const struct replacement EXEC_REPLACEMENTS[];
