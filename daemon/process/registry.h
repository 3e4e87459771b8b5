// The processes that can be profiled, as their presence files (common/presence.h) show them.
//
// The files belong to their users, so nothing in them is trusted, and they are read and written
// with system calls, not through a mapping.
#pragma once

#include "common/presence.h"
#include "daemon/base/array.h"
#include "daemon/base/table.h"

struct registry_entry {
    pid_t pid;    // in our pid namespace
    uint64_t key; // tells its file from others
    uid_t file_owner;
    int file;
    bool follows_system; // it found its folder by default, and so knows the system's socket too
    struct presence presence;
};

typedef void registry_visitor(void *context, const struct registry_entry *entry);

// Calls `visit` for each live process whose file we can open, and sweeps stale files. With the
// default paths, root visits every user's folder.
void registry_visit(const struct runtime_paths *paths, registry_visitor *visit, void *context);

// The same, but for the files that have been given to registry_skip(). It does not open those.
void registry_skip(struct table *skipped, uint64_t key);
void registry_visit_except(const struct runtime_paths *paths, const struct table *skipped,
                           registry_visitor *visit, void *context);

// Whether the file's owner is one that a process running as `user` could have given it.
bool registry_entry_is_credible(const struct registry_entry *entry, uid_t user);

// The session that the process is in, or NULL if it is in none or its daemon is gone.
const struct session_id *registry_entry_session(const struct registry_entry *entry);

// Assigns the process to a session, and asks it to connect when it next calls into libheaptap.
void registry_invite(const struct registry_entry *entry, const struct session_id *session_id);

// Asks it to check its session when it next calls into libheaptap.
void registry_notify(const struct registry_entry *entry);

// Clears its session, and notifies it.
void registry_dismiss(const struct registry_entry *entry);
