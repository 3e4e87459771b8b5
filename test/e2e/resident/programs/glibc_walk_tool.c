// glibc_walk_tool PID [visit]: walks a process's glibc heaps, and prints the result as JSON; null
// if the walk refused. Standard input gives the probes in order, as lines of "ADDRESS SIZE".
#include <inttypes.h>
#include <stdio.h>

#include "daemon/inspect/walk.h"

struct visit {
    enum visited what;
    uint64_t address, size;
};

static ARRAY(struct visit) visits;
static ARRAY(struct probe) probes;

static void remember(void *context, enum visited what, uint64_t address, uint64_t size)
{
    (void)context;
    *array_push(&visits) = (struct visit){what, address, size};
}

static void print_walk(const struct space *space, const struct heap_walk *walk)
{
#define PRINT(field) printf("\"" #field "\": %" PRIu64 ", ", (uint64_t)walk->field)
    printf("{");
    PRINT(used);
    PRINT(pinned);
    PRINT(unpinned);
    PRINT(cached);
    PRINT(metadata);
    PRINT(unwalked);
    PRINT(releasable);
    PRINT(freed_in_other_arenas);
    PRINT(arenas);

    printf("\"ranges\": [");
    array_for_each (range, &walk->ranges)
        printf("%s[%" PRIu64 ", %" PRIu64 ", %" PRIu64 "]", range == walk->ranges.items ? "" : ",",
               range->start, range->end, space_resident(space, range->start, range->end));
    printf("], \"probes\": [");
    array_for_each (probe, &probes)
        printf("%s[%" PRIu64 ", %d, %" PRIu64 ", %f]", probe == probes.items ? "" : ",",
               probe->address, probe->is_found, probe->footprint, probe->pinned);
    printf("], \"visits\": [");
    array_for_each (visit, &visits)
        printf("%s[%d, %" PRIu64 ", %" PRIu64 "]", visit == visits.items ? "" : ",", visit->what,
               visit->address, visit->size);
    printf("]}\n");
}

int main(int count, char **arguments)
{
    struct walk_visitor visitor = {remember};
    struct space *space;
    struct heap_walk walk;
    struct error error;

    // NOLINTNEXTLINE(cert-err34-c): a test writes these numbers
    for (struct probe probe = {0}; scanf("%" SCNu64 "%" SCNu64, &probe.address, &probe.size) == 2;)
        *array_push(&probes) = probe;
    if (space_open(&space, (pid_t)strtol(arguments[1], NULL, 10), &error) < 0) {
        error_print("%s", error.text);
        return 1;
    }

    struct walk_request request = {space, NULL, probes.items, probes.count,
                                   count > 2 ? &visitor : NULL};
    if (glibc_walk(&request, &walk)) {
        print_walk(space, &walk);
        array_free(&walk.ranges);
    } else {
        puts("null");
    }
    space_close(space);
    return 0;
}
