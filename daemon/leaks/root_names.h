// Gives each root a number in the scan, and a name that the program's author would know.
#pragma once

#include "daemon/base/table.h"
#include "daemon/inspect/modules.h"
#include "daemon/leaks/marker.h"
#include "daemon/leaks/scan.h"

// Set `scan`, and zero the rest.
struct root_names {
    struct scan *scan;
    struct table index;

    // What the last namer is about.
    struct scan_root root;
    const struct module_data *module;
    struct variables *variables; // NULL until a name is wanted
    const char *last_symbol;
    uint16_t last_number;
    bool has_last;
};

// Each namer lasts until the next is asked for. That of a mapping adds the stack that made it.
struct root_namer root_names_fixed(struct root_names *names, enum root_kind kind, const char *name);
struct root_namer root_names_of_module(struct root_names *names, const struct module_data *module);
struct root_namer root_names_of_mapping(struct root_names *names, const char *name);

void root_names_free(struct root_names *names);
