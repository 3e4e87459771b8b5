// The addresses in one process that belong to no module, and their names from its perf map.
//
// Processes can have different code at one address, so each that has a map gets a module of its
// own. A JVM gets one in any case, since it writes its map only on request or at exit. An address
// waits until the map has a line for it, and then keeps that name.
#pragma once

#include <sys/stat.h>

#include "daemon/intake/client_root.h"
#include "daemon/symbols/perf_map.h"

// A zeroed one is that of a process with no generated code.
struct generated_code {
    uint32_t module;
    bool is_jvm;
    bool has_looked;      // for a map, in this update
    size_t old_locations; // the profile's, after the last update

    ARRAY(struct perf_map_query) nameless;
    size_t searched;    // so many of those are not in the map
    struct stat map;    // as it was then
    uint64_t next_read; // the session's time before which the map is not read again
};

void generated_code_free(struct generated_code *code);

// Call it for each module of the process.
void generated_code_note_module(struct generated_code *code, const char *path);

// Returns the location of an address. `root` may be NULL.
uint32_t generated_code_locate(struct generated_code *code, const struct client_root *root,
                               uint64_t address, struct profile *profile);

// Call it after each update, to name what the map now covers.
void generated_code_name(struct generated_code *code, const struct client_root *root, uint64_t time,
                         bool is_last, struct profile *profile);
