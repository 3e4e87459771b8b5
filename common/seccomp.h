// Runs a seccomp filter on the client's system calls, without making them.
#pragma once

#include <linux/filter.h>
#include <stddef.h>

#include "common/kernel.h"

// The forms that the filter may answer with anything but "allow" or "log". Where its answer depends
// on an argument that varies, the worse one counts. Any program is safe to pass, and one that the
// kernel would refuse forbids everything that reaches its flaw.
call_set seccomp_find_forbidden(const struct sock_filter *program, size_t length);
