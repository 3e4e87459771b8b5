// Searches each process of `heaptap record -- COMMAND` for leaks as it exits, one at a time.
//
// A search has a thread of its own, so that the loop goes on serving the other processes. The
// thread has the loop make its calls of the session, and waits for each.
#pragma once

#include <event2/event.h>

struct session;

// NULL, with errno, if it cannot have descriptors.
struct exit_scans *exit_scans_create(struct event_base *base, struct session *session);

// It waits for a search that is under way. The session must still exist.
void exit_scans_destroy(struct exit_scans *scans); // or NULL
