// Whether a process can afford a copy. Errors are clauses, as in freeze.h.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "daemon/base/error.h"

// There must be room for the process to write to every page that it shares with the copy. `reserve`
// gets the free memory below which the copy should be given up.
int room_check(pid_t thread, uint64_t bytes_to_save, uint64_t *reserve, struct error *error);

bool room_is_left(pid_t copy, uint64_t reserve);
