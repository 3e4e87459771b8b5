// Runs a seccomp filter on the client's system calls, without making them.
#pragma once

#include <linux/filter.h>
#include <stddef.h>

#include "common/kernel.h"

// Whether the filter answers "allow" or "log". Where its answer depends on an argument that varies,
// the worse one counts. Any program is safe to pass, and one that the kernel would refuse forbids
// everything that reaches its flaw.
bool seccomp_allows(const struct sock_filter *program, size_t length, const struct call_form *form);

// Those of CALL_FORMS that it does not allow.
call_set seccomp_find_forbidden(const struct sock_filter *program, size_t length);
