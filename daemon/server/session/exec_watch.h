// Names the programs that a recorded command ran, and that never said hello.
//
// Each client announces the programs that it runs, in its shared memory. An announcement is met by
// a hello from that pid. If the process ends first, or is silent for too long, the profile gets a
// note that names the program and the cause.
#pragma once

#include "daemon/server/session/client.h"

struct session;

struct exec_watch *exec_watch_create(struct session *session, bool ignores_children);
void exec_watch_destroy(struct exec_watch *watch);

void exec_watch_expect_command(struct exec_watch *watch, pid_t pid, const char *path);

// Takes in the client's new announcements, and keeps its `announced_exec` true. `watch` may be
// NULL.
void exec_watch_read(struct exec_watch *watch, struct client *client);

// Call it for every hello, before the client that has the same pid is released. Returns the pid
// as that process itself sees it.
pid_t exec_watch_take_hello(struct exec_watch *watch, pid_t pid);

// Call it often, since clients wait while their queues are full, and once more at the end.
void exec_watch_check(struct exec_watch *watch, bool is_last);
