#include "daemon/symbols/perf_map.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/symbols/generated_name.h"

enum {
    CHUNK = 1 << 16,        // a longer line is passed over
    LONGEST_LINE = 1024,    // a longer one's name is cut
    MOST_BYTES = 256 << 20, // from the file's end, where the newest lines are
    MOST_MATCHES = 1 << 26, // bounds the work for a file whose every line holds every address
    MOST_DIGITS = 16,
};

struct entry {
    uint64_t start, size;
    const char *name;
};

struct search {
    const struct perf_map_query *queries;
    size_t count;
    uint64_t *lines; // for each query, one more than the offset of its line; or 0
    uint64_t matches;
};

// Takes a number and the spaces after it. HotSpot writes "0x" before each.
static bool take_number(const char **text, uint64_t *number)
{
    const char *first = *text + ((*text)[0] == '0' && (*text)[1] == 'x' ? 2 : 0);
    const char *next = first;

    for (*number = 0; isxdigit((unsigned char)*next); next++)
        *number = *number << 4 | (uint64_t)(*next <= '9' ? *next - '0' : (*next | ' ') - 'a' + 10);
    if (next == first || next - first > MOST_DIGITS || *next != ' ')
        return false;
    while (*next == ' ')
        next++;
    *text = next;
    return true;
}

static bool parse(const char *line, struct entry *entry)
{
    bool has_numbers = take_number(&line, &entry->start) && take_number(&line, &entry->size);

    entry->name = line;
    return has_numbers && *line;
}

static bool holds(const struct entry *entry, uint64_t address)
{
    return address >= entry->start && address - entry->start < entry->size;
}

static void match_line(struct search *search, const char *line, uint64_t offset)
{
    struct entry entry;
    size_t low = 0, high = search->count;

    if (!parse(line, &entry))
        return;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (search->queries[middle].address < entry.start)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < search->count && holds(&entry, search->queries[low].address); low++) {
        search->lines[low] = offset + 1;
        search->matches++;
    }
}

// A line counts once it has its newline. False if the search could not reach the end, where a line
// may overrule those before it.
static bool match_lines(struct search *search, int fd, uint64_t offset, uint64_t end)
{
    char *chunk = memory_zeroed(CHUNK, 1);
    bool is_inside_line = offset > 0;

    while (offset < end && search->matches < MOST_MATCHES) {
        size_t wanted = end - offset < CHUNK ? end - offset : CHUNK;
        if (pread(fd, chunk, wanted, (off_t)offset) != (ssize_t)wanted)
            break;

        size_t used = 0;
        for (char *newline; search->matches < MOST_MATCHES &&
                            (newline = memchr(chunk + used, '\n', wanted - used));) {
            *newline = '\0';
            if (!is_inside_line)
                match_line(search, chunk + used, offset + used);
            is_inside_line = false;
            used = (size_t)(newline + 1 - chunk);
        }

        // The next chunk starts with the line that this one cut, unless that is a long one.
        is_inside_line = used == 0;
        offset += used ? used : wanted;
    }
    free(chunk);
    return offset >= end;
}

// The file may have been rewritten since the line was found.
static void name_from_line(int fd, uint64_t offset, const struct perf_map_query *query,
                           struct profile *profile)
{
    char text[LONGEST_LINE + 1] = "";
    struct entry entry;

    ssize_t size = pread(fd, text, LONGEST_LINE, (off_t)offset);
    if (size <= 0 || (size < LONGEST_LINE && !memchr(text, '\n', (size_t)size)))
        return;
    text[strcspn(text, "\r\n")] = '\0';
    if (parse(text, &entry) && holds(&entry, query->address)) {
        struct profile_line line = generated_name_parse(profile, entry.name);
        profile_set_lines(profile, query->location, &line, 1);
    }
}

uint64_t perf_map_name(int fd, uint64_t file_size, const struct perf_map_query *queries,
                       size_t count, struct profile *profile)
{
    struct search search = {queries, count, memory_zeroed(count, sizeof *search.lines)};
    uint64_t size = file_size < MOST_BYTES ? file_size : MOST_BYTES;

    if (match_lines(&search, fd, file_size - size, file_size))
        for (size_t i = 0; i < count; i++)
            if (search.lines[i])
                name_from_line(fd, search.lines[i] - 1, &queries[i], profile);
    free(search.lines);
    return size;
}
