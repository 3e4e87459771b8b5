// Opens the files of a client's modules as soon as they are announced, before they can be deleted.
// A path comes from the client, so it is looked up in the client's root with the client's rights.
#pragma once

#include "daemon/intake/update.h"
#include "daemon/process/rights.h"

struct module_files {
    pid_t pid;
    struct rights client;
    const struct rights *owner; // of the session
    struct client_root *root;
    int executable; // until its module is announced; may be negative
};

// Call it while the client waits for its session config. `owner` must outlive `files`.
void module_files_open(struct module_files *files, const struct process *process,
                       const struct rights *client, const struct rights *owner);
void module_files_close(struct module_files *files);

// Opens the files of a module that was just announced, and sets its stamp.
void module_files_find(struct module_files *files, struct update_module *module, bool is_deleted);
