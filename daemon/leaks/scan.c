#include "daemon/leaks/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_RANGES = 1 << 22 };

struct counts {
    size_t blocks, mappings, own, roots;
};

void scan_free(struct scan *scan)
{
    array_free(&scan->blocks);
    array_free(&scan->mappings);
    array_free(&scan->own);
    array_free(&scan->roots);
    *scan = (struct scan){0};
}

void scan_doubt(struct scan *scan, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!scan->facts.doubt.text[0])
        vsnprintf(scan->facts.doubt.text, sizeof scan->facts.doubt.text, format, arguments);
    va_end(arguments);
}

#define WRITE_ITEMS(array, stream) \
    (!(array).count ||             \
     fwrite((array).items, sizeof *(array).items, (array).count, stream) == (array).count)

int scan_write(const struct scan *scan)
{
    struct counts counts = {scan->blocks.count, scan->mappings.count, scan->own.count,
                            scan->roots.count};
    int file = memfd_create("heaptap-scan", MFD_CLOEXEC);
    FILE *stream = file < 0 ? NULL : fdopen(fcntl(file, F_DUPFD_CLOEXEC, 0), "w");
    bool is_written = stream && fwrite(&counts, sizeof counts, 1, stream) &&
                      fwrite(&scan->facts, sizeof scan->facts, 1, stream) &&
                      WRITE_ITEMS(scan->blocks, stream) && WRITE_ITEMS(scan->mappings, stream) &&
                      WRITE_ITEMS(scan->own, stream) && WRITE_ITEMS(scan->roots, stream);

    if (stream && fclose(stream) == 0 && is_written)
        return file;
    int code = errno;
    if (file >= 0)
        close(file);
    return -code;
}

bool scan_is_anothers(int file, uint64_t seed)
{
    struct scan_facts facts;

    return fcntl(file, F_GET_SEALS) >= 0 &&
           pread(file, &facts, sizeof facts, sizeof(struct counts)) == sizeof facts &&
           facts.seed != seed;
}

#define READ_ITEMS(array, wanted, stream) \
    (!(wanted) ||                         \
     fread(array_extend(&(array), wanted), sizeof *(array).items, wanted, stream) == (wanted))

bool scan_read(int file, size_t most_blocks, struct scan *scan)
{
    FILE *stream =
        fcntl(file, F_GET_SEALS) < 0 ? NULL : fdopen(fcntl(file, F_DUPFD_CLOEXEC, 0), "r");
    struct counts counts;

    *scan = (struct scan){0};
    if (!stream)
        return false;
    bool is_read = fseek(stream, 0, SEEK_SET) == 0 && fread(&counts, sizeof counts, 1, stream) &&
                   counts.blocks <= most_blocks && counts.mappings <= MOST_RANGES &&
                   counts.own <= MOST_RANGES && counts.roots <= MOST_ROOTS &&
                   fread(&scan->facts, sizeof scan->facts, 1, stream) &&
                   READ_ITEMS(scan->blocks, counts.blocks, stream) &&
                   READ_ITEMS(scan->mappings, counts.mappings, stream) &&
                   READ_ITEMS(scan->own, counts.own, stream) &&
                   READ_ITEMS(scan->roots, counts.roots, stream);
    fclose(stream);

    scan->facts.doubt.text[sizeof scan->facts.doubt.text - 1] = '\0';
    array_for_each (root, &scan->roots)
        root->name[sizeof root->name - 1] = '\0';
    if (!is_read)
        scan_free(scan);
    return is_read;
}
