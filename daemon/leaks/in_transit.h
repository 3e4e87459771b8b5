// Pointers that a process has sent to itself through a pipe or a pair of sockets, and has yet to
// receive. Nothing is taken out.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "daemon/base/array.h"

typedef ARRAY(uint64_t) word_list;

// Whether a descriptor is of a Unix socket whose other end the process made itself.
bool in_transit_is_own_socket(pid_t pid, int descriptor);

// Each adds what could be an address, at any offset, and returns false if some of what waits cannot
// be seen. The process must be stopped. `thread` is any live one.
bool in_transit_read_pipe(pid_t thread, int descriptor, word_list *words);
bool in_transit_read_socket(pid_t pid, int descriptor, word_list *words);
