// The program's calls that change what the client may do: those that install a seccomp filter, turn
// off the cycle counter, or need the process to have no thread of ours.
//
// The shim exports these under the C library's names, and libheaptap redirects those names to them.
// Each takes as many arguments as the C library's function reads, whatever the option.
#pragma once

#include "client/base/system.h"

extern HIDDEN struct watched_functions {
    int (*prctl)(int option, ...);
    long (*syscall)(long number, ...);
    int (*unshare)(int flags);
    int (*setns)(int fd, int type);
} watched_next; // what these call in turn

int watched_prctl(int option, long a, long b, long c, long d);
long watched_syscall(long number, long a, long b, long c, long d, long e, long f);
int watched_unshare(int flags);
int watched_setns(int fd, int type);

// For libheaptap. It does nothing in a fully static program, where no call can be redirected.
void watched_calls_redirect(void);

// For the shim, whose exports a lookup in a handle to the C library would pass by.
void watched_calls_redirect_lookups(void);
