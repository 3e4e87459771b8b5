// The life of the primary core: its start, forks, and the process's exit.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Call it once, from a constructor. `is_first` says that no other module's has run.
void start_up_core(uint32_t hello_flags, bool is_first);

// The fork handlers, for a way of forking that runs none. They are safe in a signal handler.
void start_up_before_fork(void);
void start_up_after_fork(void);
void start_up_after_fork_in_child(void);
