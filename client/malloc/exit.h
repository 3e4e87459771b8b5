// Holds the command of `heaptap record` as it exits, while the daemon takes its last account.
#pragma once

// Call it from the shim's constructor, once the process has joined.
void exit_watch(void);

// For _exit() too. It may run in a signal handler or in a child of vfork().
void exit_wait_for_account(void);
