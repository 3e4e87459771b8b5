// This process's part in a session: joining one when invited, and leaving it. blocks.h has the
// operations on its blocks.
//
// No thread of ours watches for an invitation. Every report call compares the presence page's epoch
// with its thread's copy, and the first to see a change does the work here.
//
// Sessions are numbered from 1 within the process, and 0 is none.
#pragma once

#include <stdbool.h>

#include "common/record.h"

// Makes the process visible, and joins a session that is waiting for it.
void session_start_up(uint32_t hello_flags);

// Joins the session that has attached to the process. Returns 0 or a negative errno, which is
// -EBUSY if it is in another. With NULL, it only leaves a session that is over.
int session_join_at(const char *socket, const struct session_id *id);

// Has `observer` told whenever the process joins a session or is left in none, as a forked child
// may be. It is called under the session's lock, with signals blocked. Returns whether the process
// is in one now.
typedef void session_observer(bool is_joined);
bool session_observe(session_observer *observer);

// Call these before a fork and in its child, at exit, and after a heap is registered or refused.
void session_before_fork(void);
void session_after_fork(void);
void session_note_exit(void);
void session_add_heap(uint32_t heap);
void session_note_heap_limit(void);

// Tells the daemon, or a later one, what the process's seccomp filters now forbid.
void session_note_sandbox(void);

// Whether this is a child of vfork(), which runs in its parent's memory.
bool session_is_borrowed(void);

// Whether the session's shared memory is this process's, and not its parent's.
bool session_is_own(void);

// Acts on what the daemon has changed, and gives this thread the session's number, its depth and
// fresh countdowns.
void session_refresh(void);

// The same, if anything has changed. Returns whether the countdowns were drawn afresh.
bool session_refresh_if_stale(void);

// Leaves a session whose daemon has ended it or died. Recording a block does this too.
void session_check_daemon(void);

// Sets the session in which a heap is on, and its interval there. False if the lock is stuck.
bool session_look_at_heap(uint32_t heap, uint32_t *number, uint64_t *interval);

// Whether the session would profile a heap with this name. It is for start-up, and takes no lock.
bool session_picks_heap(const char *name);

void session_set_capacity(uint32_t heap, uint64_t bytes);

// Sends a record that is about no block, if a session is profiling `heap`, or any for 0.
bool session_send(uint32_t heap, const struct record_header *record);
bool session_snapshot(const char *name);
