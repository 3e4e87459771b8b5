// Every system call that a client makes, so that a seccomp filter can be asked about each.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

// kernel_call(SYS_name, arguments...) returns the result or a negative errno. It does not go
// through the C library, so it keeps errno, is no cancellation point, and passes any wrapper by.
#define kernel_call(...) KERNEL_CALL_PADDED(kernel_call_six, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KERNEL_CALL_PADDED(function, number, a, b, c, d, e, f, ...) \
    function(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
long kernel_call_six(long number, long a, long b, long c, long d, long e, long f);

// What cannot be done at all without a call. Other calls are missed one by one.
enum call_need {
    NEEDED_TO_BE_FOUND = 1, // for a presence file
    NEEDED_TO_JOIN = 2,
    NEEDED_TO_UNWIND = 4,
    NEEDED_FOR_CALLBACKS = 8,
    NEEDED_TO_BLOCK_SIGNALS = 16,
    NEEDED_FOR_CLOCK = 32,
    NEEDED_TO_LOAD = 64, // a library, which starts the C library's allocator

    // Code can be written to in either of two ways.
    NEEDED_TO_HOOK = 128,
    NEEDED_TO_UNPROTECT_CODE = 256,
    NEEDED_TO_WRITE_THROUGH_PROC = 512,
};

// Marks an argument that always has this value. One without the mark varies.
#define CONSTANT_ARGUMENT (UINT64_C(1) << 63)

struct call_form {
    const char *name;
    int number;
    unsigned needs;
    uint64_t arguments[4];
};

// A set of forms has bit N for CALL_FORMS[N]. Such sets pass between releases, so new forms go at
// the end.
typedef uint64_t call_set;
enum { MOST_CALL_FORMS = 60 };

extern const struct call_form CALL_FORMS[];
extern const unsigned CALL_FORM_COUNT;

// The forms that have any of these needs.
call_set calls_needed(unsigned needs);

// The forms that a call fits. It is empty for a call that is not listed.
call_set calls_matching(long number, const long arguments[4]);
