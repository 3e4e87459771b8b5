#include "daemon/fleet/push/batches.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"

// What Pyroscope accepts by default.
enum { MOST_SAMPLES = 16000, MOST_UNPACKED_BYTES = 4 << 20 };

#define KEY_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789"

// The heaps of one name in the processes of one name. Pyroscope would make a series of each pid
// and thread, so their sites are moved to one heap of a process with no pid.
struct group {
    uint32_t application; // string
    uint32_t heap;        // the one that they are moved to
    sample_list samples;
};

struct packer {
    struct profile *profile;
    ARRAY(struct group) groups;
    struct table group_index;
    uint32_t process;
};

static bool has_key(const char *label, const char *key)
{
    return strncmp(label, key, strcspn(key, "=") + 1) == 0;
}

int option_label(void *field, const char *value, struct error *error)
{
    size_t length = strspn(value, KEY_CHARACTERS);
    bool is_valid = isalpha((unsigned char)value[0]) && value[length] == '=' && value[length + 1];

    for (const char *next = value + length + 1; is_valid && *next; next++)
        is_valid = !iscntrl((unsigned char)*next) && !strchr("{},=", *next);
    if (!is_valid)
        return error_set(error, EINVAL,
                         "'%s' is not KEY=VALUE, with letters, digits and _ in the key and none of "
                         "{},= in the value",
                         value);
    if (has_key(value, "heap=") || has_key(value, "tag="))
        return error_set(error, EINVAL,
                         "heaptapd sets the labels heap and tag; choose another key");
    array_for_each (label, (text_list *)field)
        if (has_key(*label, value))
            return error_set(error, EINVAL, "'%s' and '%s' have the same key", *label, value);
    return option_texts(field, value, error);
}

// The text with only the characters that are safe anywhere in the name of a series.
static uint32_t plain_string(struct profile *profile, const char *text)
{
    char *plain = memory_copy_text(text[0] ? text : "unnamed");

    for (char *next = plain; *next; next++)
        if (!strchr(KEY_CHARACTERS ".-", *next))
            *next = '_';
    uint32_t string = profile_string(profile, plain);
    free(plain);
    return string;
}

static uint32_t find_group(struct packer *packer, struct profile_heap heap)
{
    struct profile *profile = packer->profile;
    uint32_t application =
        plain_string(profile, profile_text(profile, profile->processes.items[heap.process].name));
    uint32_t name = plain_string(profile, profile_text(profile, heap.name));
    uint64_t hash = hash_pair(application, name);

    table_for_each_match (match, &packer->group_index, hash) {
        const struct group *group = &packer->groups.items[match.index];
        if (group && group->application == application &&
            profile->heaps.items[group->heap].name == name)
            return match.index;
    }

    table_add(&packer->group_index, hash, (uint32_t)packer->groups.count);
    *array_push(&packer->groups) = (struct group){application, (uint32_t)profile->heaps.count};
    *array_push(&profile->heaps) = (struct profile_heap){packer->process, name, heap.interval};
    return (uint32_t)packer->groups.count - 1;
}

static void sort_into_groups(struct packer *packer, const sample_list *samples)
{
    struct profile *profile = packer->profile;
    size_t heap_count = profile->heaps.count;
    size_t first_site = profile->sites.count;
    uint32_t *groups = memory_zeroed(heap_count + 1, sizeof *groups);
    size_t *places = memory_zeroed(samples->count + 1, sizeof *places); // of each new site's sample

    for (size_t heap = 0; heap < heap_count; heap++)
        groups[heap] = find_group(packer, profile->heaps.items[heap]);

    array_for_each (sample, samples) {
        if (sample->allocated_blocks <= 0 && sample->allocated_bytes <= 0 &&
            sample->inuse_blocks <= 0)
            continue;

        const struct profile_site *old = &profile->sites.items[sample->site];
        struct group *group = &packer->groups.items[groups[old->heap]];
        size_t known = profile->sites.count;
        uint32_t site =
            profile_site(profile, &(struct profile_site){group->heap, old->node, 0, old->tag});
        if (site == known) {
            places[site - first_site] = group->samples.count;
            array_push(&group->samples)->site = site;
        }
        sample_add(&group->samples.items[places[site - first_site]], sample);
    }
    free(places);
    free(groups);
}

// By the greater of their shares of what was allocated and of what is in use, the largest first.
static int compare_samples(const void *left, const void *right, void *argument)
{
    const struct pprof_sample *total = argument;
    const struct pprof_sample *pair[] = {left, right};
    double shares[2];

    for (int i = 0; i < 2; i++)
        shares[i] = fmax(pair[i]->allocated_bytes / (total->allocated_bytes + 1),
                         pair[i]->inuse_bytes / (total->inuse_bytes + 1));
    return (shares[0] < shares[1]) - (shares[0] > shares[1]);
}

static void rank(sample_list *samples)
{
    struct pprof_sample total = {0};

    array_for_each (sample, samples)
        sample_add(&total, sample);
    qsort_r(samples->items, samples->count, sizeof total, compare_samples, &total);
}

// Leaves `count` samples, of which the last is the sum of the tail.
static void fold_tail(struct profile *profile, struct group *group, size_t count)
{
    uint32_t name = profile_string(profile, "other");
    uint32_t location = profile_named_location(profile, &(struct profile_line){name, name}, 1);
    struct pprof_sample *last = &group->samples.items[count - 1];

    last->site = profile_site(
        profile, &(struct profile_site){group->heap, profile_node(profile, 0, location)});
    while (group->samples.count > count)
        sample_add(last, &group->samples.items[--group->samples.count]);
}

// A gzip stream ends with the size of what it holds.
static uint32_t unpacked_size(const struct memory_stream *body)
{
    uint32_t size;

    memcpy(&size, body->bytes + body->size - sizeof size, sizeof size);
    return le32toh(size);
}

static int encode(struct memory_stream *body, struct profile *profile, struct group *group,
                  uint64_t duration)
{
    rank(&group->samples);
    if (group->samples.count > MOST_SAMPLES)
        fold_tail(profile, group, MOST_SAMPLES);

    for (;;) {
        struct pprof_content content = {group->samples.items, group->samples.count,
                                        .duration = duration};
        int result = pprof_write(memory_stream_open(body), profile, &content);
        memory_stream_close(body);
        if (result < 0 || unpacked_size(body) <= MOST_UNPACKED_BYTES || group->samples.count == 1)
            return result;
        free(body->bytes);
        fold_tail(profile, group, group->samples.count * 2 / 3);
    }
}

static char *name_series(struct profile *profile, const struct group *group,
                         const text_list *labels)
{
    char host[HOST_NAME_MAX + 1] = "";
    struct memory_stream series;
    bool has_host = false;

    fprintf(memory_stream_open(&series), "%s{heap=%s", profile_text(profile, group->application),
            profile_text(profile, profile->heaps.items[group->heap].name));
    array_for_each (label, labels) {
        fprintf(series.stream, ",%s", *label);
        has_host |= has_key(*label, "host=");
    }
    if (!has_host && gethostname(host, HOST_NAME_MAX) == 0) {
        uint32_t plain = plain_string(profile, host);
        fprintf(series.stream, ",host=%s", profile_text(profile, plain));
    }
    fputc('}', series.stream);
    memory_stream_close(&series);
    return series.bytes;
}

void batches_send(struct sender *sender, struct profile *profile, const sample_list *samples,
                  const text_list *labels, struct interval interval)
{
    struct packer packer = {profile, .process = (uint32_t)profile->processes.count};

    // Notes and losses would be repeated in every batch, and a store shows neither.
    profile->notes.count = 0;
    array_for_each (heap, &profile->heaps)
        heap->lost_samples = heap->lost_frees = 0;
    array_push(&profile->processes);
    sort_into_groups(&packer, samples);

    array_for_each (group, &packer.groups) {
        struct memory_stream body;
        if (group->samples.count == 0)
            continue;

        int result = encode(&body, profile, group, interval.duration);
        if (result == 0) {
            sender_enqueue(sender,
                           (struct push_batch){name_series(profile, group, labels), interval.from,
                                               interval.until, body.bytes, body.size});
        } else {
            sender_count_loss(sender, strerror(-result));
            free(body.bytes);
        }
        array_free(&group->samples);
    }
    array_free(&packer.groups);
    table_free(&packer.group_index);
}
