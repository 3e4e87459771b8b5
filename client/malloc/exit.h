// Holds a process of `heaptap record -- COMMAND` as it exits: first for a last account of its
// resident memory, and after its destructors for a search for leaks. The daemon says which it
// wants.
#pragma once

// Call it from the shim's constructor, once the process has joined.
void exit_watch(void);

// For _exit(). It may run in a signal handler or in a child of vfork().
void exit_wait_now(void);
