// The system calls that attaching takes, and their names for a message.
#pragma once

#include <linux/filter.h>
#include <stddef.h>

#include "common/kernel.h"

// Those that the stub and glibc's loader make, before the shim runs. All are needed.
extern const struct call_form LOADING_FORMS[];
extern const unsigned LOADING_FORM_COUNT;

struct forbidden_calls {
    call_set client;  // of CALL_FORMS
    call_set loading; // of LOADING_FORMS
};

// Adds the forms that a seccomp filter forbids.
void attach_calls_try_filter(struct forbidden_calls *forbidden, const struct sock_filter *program,
                             size_t length);

// Those without which there is no attaching.
struct forbidden_calls attach_calls_missed(struct forbidden_calls forbidden);

// "socket, connect and 12 more", or "". The caller frees it.
char *attach_calls_list(struct forbidden_calls calls);
