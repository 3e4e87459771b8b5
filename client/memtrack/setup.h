// What the adapters share for starting, stopping and configuring. None of it is on a fast path.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// An adapter's entry passes this on, so that stacks start at the user's call.
#define CALLER __builtin_return_address(0)

// One lock for all the adapters, taken before any of the core's and held across fork. Its holder
// cannot be cancelled, and unlocking restores errno.
void setup_lock(void);
void setup_unlock(void);

// Prints "heaptap: " and one line on standard error.
__attribute__((format(printf, 1, 2))) void setup_complain(const char *format, ...);

// Replaces control characters with '?', so that a user's text stays on its line.
void setup_make_printable(char *text);

// NULL if the variable is unset or empty, or the program is setuid.
const char *setup_text(const char *variable);

// These give `otherwise` where setup_text() gives NULL, and after complaining of a bad value.
uint64_t setup_number(const char *variable, uint64_t most, uint64_t otherwise);
uint64_t setup_size(const char *variable, uint64_t otherwise);
