// The text of /proc/PID/status, or of a thread's, and the values in it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Reads a file of /proc whose path may be relative to `folder`. The caller frees the text, which is
// empty if the file could not be read.
__attribute__((returns_nonnull, format(printf, 2, 3))) char *status_read(int folder,
                                                                         const char *format, ...);

// What follows "KEY:" and its tab, or "" if there is no such line.
const char *status_value(const char *status, const char *key);

// The decimal number in a column, counted from 0; or -1.
int64_t status_number(const char *status, const char *key, int column);

// A set such as "CapEff".
uint64_t status_capabilities(const char *status, const char *key);

// Whether the thread has exited, or could not be read.
bool status_has_exited(const char *status);
