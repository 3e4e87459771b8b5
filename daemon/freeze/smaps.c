#include "daemon/freeze/smaps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "daemon/freeze/freeze.h"
#include "daemon/process/process.h"

// `flags` is the line that ends a mapping's entry, such as "VmFlags: rd wr dc ".
static int add_mapping(struct fork_facts *facts, struct range range, uint64_t bytes,
                       const char *flags, struct error *error)
{
    bool is_shared = strstr(flags, " ms "), is_lacking = strstr(flags, " dc ");
    bool is_huge = !is_shared && !is_lacking && strstr(flags, " ht ");
    bool is_unreliable = is_huge || strstr(flags, " wf ");

    if (!is_lacking && (strstr(flags, " um ") || strstr(flags, " uw ") || strstr(flags, " ui ")))
        return error_set(
            error, ENOTSUP,
            "it uses userfaultfd, so a fork may wait for a stopped thread; " FREEZE_AT_EXIT);
    if (is_huge && strstr(flags, " nr "))
        return error_set(error, ENOTSUP,
                         "it has unreserved huge pages, of which a fork could leave it "
                         "short; " FREEZE_AT_EXIT);

    if (strstr(flags, " io ") || strstr(flags, " pf "))
        *array_push(&facts->devices) = range;
    if (is_unreliable)
        *array_push(&facts->unreliable) = range;
    if (is_lacking && bytes)
        *array_push(&facts->populated) = range;
    if (is_shared ? strstr(flags, " wr ") != NULL : is_lacking || is_unreliable)
        facts->bytes_to_save += bytes;
    if (!is_shared && (is_lacking || is_unreliable))
        facts->private_bytes_to_save += bytes;
    return 0;
}

static bool is_size(const char *line)
{
    return strncmp(line, "Rss:", 4) == 0 || strncmp(line, "Swap:", 5) == 0 ||
           strstr(line, "_Hugetlb:");
}

int smaps_parse(FILE *file, struct fork_facts *facts, struct error *error)
{
    struct range range = {0};
    uint64_t bytes = 0;
    bool is_swapped = false;
    char *line = NULL, *rest;
    size_t size = 0;
    int result = 0;

    *facts = (struct fork_facts){0};
    while (result == 0 && getline(&line, &size, file) > 0) {
        uint64_t start = strtoull(line, &rest, 16);
        if (*rest == '-') {
            if (strstr(rest, " /[aio] "))
                result = error_set(error, ENOTSUP,
                                   "it uses the kernel's asynchronous I/O, whose requests hide "
                                   "pointers and may be spoilt by a fork; " FREEZE_AT_EXIT);
            range = (struct range){start, strtoull(rest + 1, NULL, 16)};
            bytes = 0;
        } else if (is_size(line)) {
            uint64_t amount = strtoull(strchr(line, ':') + 1, NULL, 10) << 10;
            bytes += amount;
            is_swapped |= amount && strncmp(line, "Swap:", 5) == 0;
        } else if (strncmp(line, "VmFlags:", 8) == 0) {
            result = add_mapping(facts, range, bytes, line, error);

            // Pagemap shows such a page as a hole, and to read a hole would allocate it.
            if (result == 0 && is_swapped && strstr(line, " ms ") && strstr(line, " wr "))
                result = error_set(error, ENOTSUP,
                                   "some of its shared memory, which may hold pointers, is swapped "
                                   "out; search it on a machine with less need of swap");
            is_swapped = false;
        }
    }
    free(line);
    return result;
}

int smaps_read(pid_t thread, struct fork_facts *facts, struct error *error)
{
    int fd = process_open(thread, "smaps", O_RDONLY);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

    *facts = (struct fork_facts){0};
    if (!file)
        return error_set(error, errno, "its mappings cannot be read (%m); try again");
    int result = smaps_parse(file, facts, error);
    fclose(file);
    return result;
}

void smaps_free(struct fork_facts *facts)
{
    array_free(&facts->unreliable);
    array_free(&facts->devices);
    array_free(&facts->populated);
}

const struct range *ranges_find_overlap(const range_list *ranges, uint64_t start, uint64_t end)
{
    size_t low = 0, high = ranges->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].end <= start)
            low = middle + 1;
        else
            high = middle;
    }
    return low < ranges->count && ranges->items[low].start < end ? &ranges->items[low] : NULL;
}
