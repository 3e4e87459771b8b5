// What the client needs of the C library beyond its documented functions. Those that call the
// loader take its lock and may allocate, so they are for start-up.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A module linked with `-z initfirst` starts before the C library has recorded the arguments and
// the environment. This runs the library's constructors if they have not run, and says whether it
// did. Running them again changes nothing.
// `function` is any of its own.
bool libc_start(const void *function, int argc, char **argv, char **environment);

// Keeps the module that holds `address` from being unloaded.
void libc_keep_loaded(const void *address);

// Loads a library whose names the program does not see, and looks up `count` of them. False
// unless all are found. Its memory counts as ours.
bool libc_load_privately(const char *file, const char *const *names, void **addresses, int count);

// Loads the library `name` from a descriptor. Returns its handle, or NULL with the cause in
// dlerror().
void *libc_load_file(int fd, const char *name);

// Gives the module that holds `address` another name, in place of that of a descriptor which has
// been closed. A debugger would open one of its own.
void libc_rename_module(const void *address, const char *name);

// As pthread_atfork(), which is not in the shared library on every processor.
void libc_add_fork_handlers(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

// Has exit() call `function` before any other handler, if it is this thread that exits. It
// allocates.
void libc_at_start_of_exit(void (*function)(void *unused));

// Has exit() call `function` after the handlers and destructors, given a call before main() starts.
void libc_at_end_of_exit(void (*function)(void *unused));

// Where the kernel left the main thread's stack pointer.
uintptr_t libc_main_stack_top(void);

// An address at the top of the calling thread's stack, unless that is the main thread.
uintptr_t libc_thread_stack_top(void);

// Where the function given to makecontext() returns to.
uintptr_t libc_fiber_entry(void);
