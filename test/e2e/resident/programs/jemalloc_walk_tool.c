// Usage: jemalloc_walk_tool PID. Prints the figures of the walk of its jemalloc as JSON, or null.
// Each line of the input has the address and the size of a probe, in the order of their addresses.
#include <inttypes.h>
#include <stdio.h>

#include "daemon/inspect/walk.h"

static void print_walk(const struct walk_request *request, const struct heap_walk *walk)
{
    uint64_t owned = 0;

    array_for_each (range, &walk->ranges)
        owned += space_resident(request->space, range->start, range->end);

#define PRINT(figure) printf("\"" #figure "\": %" PRIu64 ", ", (uint64_t)walk->figure)
    printf("{\"owned\": %" PRIu64 ", ", owned);
    PRINT(used);
    PRINT(pinned);
    PRINT(unpinned);
    PRINT(cached);
    PRINT(metadata);
    PRINT(unwalked);
    PRINT(releasable);
    PRINT(freed_in_other_arenas);
    PRINT(arenas);

    printf("\"probes\": [");
    for (size_t i = 0; i < request->probe_count; i++) {
        const struct probe *probe = &request->probes[i];
        printf("%s[%d, %" PRIu64 ", %f]", i ? ", " : "", probe->is_found, probe->footprint,
               probe->pinned);
    }
    puts("]}");
}

int main(int argc, char **argv)
{
    ARRAY(struct probe) probes = {0};
    range_list taken = {0};
    struct space *space;
    struct error error;
    struct heap_walk walk;

    if (argc != 2 || space_open(&space, (pid_t)strtol(argv[1], NULL, 10), &error) < 0)
        return 1;
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        char *rest;
        struct probe *probe = array_push(&probes);
        probe->address = strtoull(line, &rest, 10);
        probe->size = strtoull(rest, NULL, 10);
    }

    struct walk_request request = {space, &taken, probes.items, probes.count};
    if (jemalloc_walk(&request, &walk)) {
        print_walk(&request, &walk);
        array_free(&walk.ranges);
    } else {
        puts("null");
    }
    array_free(&probes);
    space_close(space);
    return 0;
}
