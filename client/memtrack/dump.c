#include "client/memtrack/dump.h"

#include <errno.h>
#include <heaptap/heaptap.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "client/memtrack/setup.h"
#include "common/text.h"

#define FILE_PREFIX "file:"

struct row {
    heaptap_tag tag;
    struct heaptap_totals totals;
};

struct rows {
    struct row *items;
    size_t count, capacity;
    bool is_cut;
};

static bool write_row(void *stream, heaptap_tag tag, const struct heaptap_totals *totals)
{
    char name[1024];

    snprintf(name, sizeof name, "%s", tag == HEAPTAP_ALL_TAGS ? "TOTAL" : heaptap_tag_name(tag));
    setup_make_printable(name);
    fprintf(stream, "%22s: size: %9" PRIu64 " / %9" PRIu64 "\tcount: %9" PRIu64 " / %9" PRIu64 "\n",
            name, totals->bytes, totals->peak_bytes, totals->blocks, totals->peak_blocks);
    return true;
}

static bool collect_row(void *data, heaptap_tag tag, const struct heaptap_totals *totals)
{
    struct rows *rows = data;

    if (rows->count == rows->capacity) {
        struct row *items = reallocarray(rows->items, 2 * rows->capacity + 64, sizeof *items);
        rows->is_cut = !items;
        if (!items)
            return false;
        rows->items = items;
        rows->capacity = 2 * rows->capacity + 64;
    }
    rows->items[rows->count++] = (struct row){tag, *totals};
    return true;
}

static int by_falling_peak(const void *first, const void *second)
{
    const struct row *a = first, *b = second;

    if (a->totals.peak_bytes != b->totals.peak_bytes)
        return a->totals.peak_bytes > b->totals.peak_bytes ? -1 : 1;
    return strcmp(heaptap_tag_name(a->tag), heaptap_tag_name(b->tag));
}

// The total comes first, and stays there.
static bool write_sorted_rows(FILE *stream, uint32_t heap)
{
    struct rows rows = {0};
    bool has_all = heaptap_each_tag(heap, collect_row, &rows) >= 0 && !rows.is_cut;

    if (has_all) {
        qsort(rows.items + 1, rows.count - 1, sizeof *rows.items, by_falling_peak);
        for (size_t i = 0; i < rows.count; i++)
            write_row(stream, rows.items[i].tag, &rows.items[i].totals);
    }
    free(rows.items);
    return has_all;
}

void dump_write(FILE *stream, uint32_t heap, uint64_t missed)
{
    struct heaptap_totals total = {0};

    heaptap_suspend();
    fprintf(stream, "%46s%33s\n", "current / peak", "current / peak");
    if (!write_sorted_rows(stream, heap) && heaptap_each_tag(heap, write_row, stream) < 0) {
        if (heaptap_get_totals(heap, HEAPTAP_ALL_TAGS, &total) == 0)
            write_row(stream, HEAPTAP_ALL_TAGS, &total);
        fputs("incomplete: there was no memory to list the names\n", stream);
    }
    if (missed)
        fprintf(stream, "incomplete: there was no room to record %" PRIu64 " of the blocks\n",
                missed);
    heaptap_resume();
}

static const char *path_of(const char *destination)
{
    size_t length = strlen(FILE_PREFIX);
    return strncmp(destination, FILE_PREFIX, length) == 0 ? destination + length : NULL;
}

bool dump_is_destination(const char *destination)
{
    if (path_of(destination))
        return *path_of(destination) && strlen(destination) < PATH_MAX;
    return strcmp(destination, "stdout") == 0 || strcmp(destination, "stderr") == 0 ||
           strcmp(destination, "none") == 0;
}

static void expand_path(struct text *path, const char *pattern)
{
    struct utsname system = {0};

    uname(&system);
    for (; *pattern; pattern++) {
        if (pattern[0] != '%' || (pattern[1] != 'p' && pattern[1] != 'h'))
            text_add(path, (char[]){*pattern, '\0'});
        else if (*++pattern == 'p')
            text_add_number(path, (uint64_t)getpid(), 10);
        else
            text_add(path, system.nodename);
    }
}

static bool send_to_file(const char *pattern, uint32_t heap, uint64_t missed)
{
    char buffer[PATH_MAX];
    struct text path = TEXT_IN(buffer);

    expand_path(&path, pattern);
    errno = ENAMETOOLONG;
    FILE *file = path.is_cut ? NULL : fopen(buffer, "we");
    if (file) {
        dump_write(file, heap, missed);
        bool has_failed = ferror(file);
        if (fclose(file) == 0 && !has_failed)
            return true;
    }
    setup_complain("cannot write the dump to %.800s: %m; here it is", buffer);
    return false;
}

void dump_send(const char *destination, uint32_t heap, uint64_t missed)
{
    FILE *stream = strcmp(destination, "stdout") == 0 ? stdout : stderr;

    if (strcmp(destination, "none") == 0 ||
        (path_of(destination) && send_to_file(path_of(destination), heap, missed)))
        return;
    dump_write(stream, heap, missed);
    fflush(stream);
}
