// A process's mappings, as /proc/PID/maps lists them.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "daemon/base/array.h"

struct mapping {
    uint64_t start, end, offset, inode;
    dev_t device;
    int protection;
    bool is_shared;
    char *name; // a path, a word in brackets, or ""
};

typedef ARRAY(struct mapping) mapping_list;

// They come in the order of their addresses. Returns 0 or a negative errno.
int maps_read(pid_t pid, mapping_list *mappings);
void maps_free(mapping_list *mappings);

// The one that holds an address, or NULL.
const struct mapping *maps_find(const mapping_list *mappings, uint64_t address);

// Whether its name is a device's. To read such a mapping may run a driver's code.
bool maps_is_device(const struct mapping *mapping);
