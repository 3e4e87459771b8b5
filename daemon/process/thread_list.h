// The threads of a process.
#pragma once

#include <sys/types.h>

#include "daemon/base/array.h"

typedef ARRAY(pid_t) thread_ids;

// The oldest comes first. If it is empty, errno says why. The caller frees it.
thread_ids thread_list_read(pid_t pid);

// The oldest that has not exited, or 0. Once the main thread has exited, only the others' folders
// in /proc show the address space and the descriptors.
pid_t thread_list_oldest(pid_t pid);
