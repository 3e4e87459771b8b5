#include "daemon/leaks/own_memory.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/ring.h"
#include "daemon/base/memory.h"
#include "daemon/inspect/ranges.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/process.h"

void own_memory_open(struct own_memory *own, pid_t thread, const range_list *listed)
{
    mapping_list mappings = {0};

    // The descriptor keeps to the program that ran when it was opened.
    *own = (struct own_memory){process_open(thread, "mem", O_RDONLY)};
    maps_read(thread, &mappings);
    array_for_each (mapping, &mappings)
        if (!mapping->offset && strstr(mapping->name, "/memfd:heaptap-ring[") &&
            ranges_hold(listed, mapping->start))
            own->status = mapping->start;
    maps_free(&mappings);
}

void own_memory_close(struct own_memory *own)
{
    descriptor_close(descriptor_take(&own->memory));
}

bool own_memory_read(const struct own_memory *own, range_list *ranges)
{
    struct own_mappings *list = memory_zeroed(1, sizeof *list);
    uint64_t address = own->status + offsetof(struct ring_status, mappings);
    bool is_read = own->status &&
                   pread(own->memory, list, sizeof *list, (off_t)address) == sizeof *list &&
                   list->count;

    if (is_read)
        ranges->count = 0;
    for (uint32_t i = 0; is_read && i < list->count && i < MOST_OWN_MAPPINGS; i++)
        if (list->items[i].start)
            *array_push(ranges) =
                (struct range){list->items[i].start, list->items[i].start + list->items[i].size};
    ranges_tidy(ranges);
    free(list);
    return is_read;
}
