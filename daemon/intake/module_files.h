// Opens the files of a client's modules as soon as they are announced, before they can be deleted.
// A path comes from the client, so it is looked up in the client's root with the client's rights.
#pragma once

#include "daemon/intake/intake.h"
#include "daemon/process/rights.h"

struct module_files {
    pid_t pid;
    struct rights client;
    const struct rights *owner; // of the session
    int root;                   // the client's root folder, or -1 if it is ours
    int executable;             // until its module is announced, or -1
};

// Call it while the client waits for its welcome. `owner` must outlive `files`.
void module_files_open(struct module_files *files, pid_t pid, const struct rights *client,
                       const struct rights *owner);
void module_files_close(struct module_files *files);

module_opener module_files_find; // its context is a `struct module_files`
