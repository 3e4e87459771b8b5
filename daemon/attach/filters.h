// Whether a process's seccomp filters allow the calls that attaching has it make.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/kernel.h"
#include "daemon/base/error.h"

// Reading a thread's filters takes CAP_SYS_ADMIN, and stops the thread for an instant. A filter
// that cannot be read is refused unless `is_forced`, and one that forbids a needed call always is.
// `*forbidden` gets the forms that the filters which were read forbid. The error is a clause that
// completes "cannot attach to 4211 (nginx): ".
int filters_check(pid_t pid, bool is_forced, call_set *forbidden, struct error *error);

// Why the kernel would not show us any filter, with the way out; or NULL.
const char *filters_lack_of_right(void);
