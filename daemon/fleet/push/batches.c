#include "daemon/fleet/push/batches.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "daemon/fleet/shared/clock.h"
#include "daemon/fleet/shared/fold.h"

#define KEY_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789"

// The heaps of one name in the processes of one name.
struct group {
    uint32_t service, heap; // strings
    sample_list samples;
};

struct packer {
    struct profile *profile;
    ARRAY(struct group) groups;
    struct table group_index;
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
        is_valid = !iscntrl((unsigned char)*next);
    if (!is_valid)
        return error_set(error, EINVAL,
                         "'%s' is not KEY=VALUE, with letters, digits and _ in the key and no "
                         "control character in the value",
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

static uint32_t find_group(struct packer *packer, const struct profile_heap *heap)
{
    struct profile *profile = packer->profile;
    uint32_t service =
        plain_string(profile, profile_text(profile, profile->processes.items[heap->process].name));
    uint32_t name = plain_string(profile, profile_text(profile, heap->name));
    uint64_t hash = hash_pair(service, name);

    table_for_each_match (match, &packer->group_index, hash) {
        const struct group *group = &packer->groups.items[match.index];
        if (group && group->service == service && group->heap == name)
            return match.index;
    }

    table_add(&packer->group_index, hash, (uint32_t)packer->groups.count);
    *array_push(&packer->groups) = (struct group){service, name};
    return (uint32_t)packer->groups.count - 1;
}

static void sort_into_groups(struct packer *packer, const sample_list *samples)
{
    const struct profile *profile = packer->profile;
    uint32_t *groups = memory_zeroed(profile->heaps.count + 1, sizeof *groups);

    for (size_t heap = 0; heap < profile->heaps.count; heap++)
        groups[heap] = find_group(packer, &profile->heaps.items[heap]);

    array_for_each (sample, samples) {
        struct group *group =
            &packer->groups.items[groups[profile->sites.items[sample->site].heap]];
        if (!sample_is_empty(sample))
            *array_push(&group->samples) = *sample;
    }
    free(groups);
}

static void add_label_if_absent(struct push_batch *batch, const char *key, const char *value)
{
    array_for_each (label, &batch->labels)
        if (has_key(*label, key))
            return;
    *array_push(&batch->labels) = memory_format("%s%s", key, value);
}

static void add_labels(struct push_batch *batch, struct profile *profile, const struct group *group,
                       const text_list *labels)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, HOST_NAME_MAX);
    uint32_t plain_host = plain_string(profile, host);

    array_for_each (label, labels)
        *array_push(&batch->labels) = memory_copy_text(*label);
    add_label_if_absent(batch, "__name__=", "memory");
    add_label_if_absent(batch, "__delta__=", "false"); // or the server would subtract the last push
    add_label_if_absent(batch, "service_name=", profile_text(profile, group->service));
    add_label_if_absent(batch, "heap=", profile_text(profile, group->heap));
    add_label_if_absent(batch, "host=", profile_text(profile, plain_host));
}

static uint64_t hash_group(const struct profile *profile, const struct group *group)
{
    const char *service = profile_text(profile, group->service);
    const char *heap = profile_text(profile, group->heap);

    return hash_pair(hash_bytes(service, strlen(service)), hash_bytes(heap, strlen(heap)));
}

void batches_send(struct sender *sender, struct profile *profile, const sample_list *samples,
                  const text_list *labels, tag_quota *tags, struct interval interval)
{
    struct packer packer = {profile};

    sort_into_groups(&packer, samples);
    array_for_each (group, &packer.groups) {
        if (group->samples.count == 0)
            continue;

        struct pprof_content content = {group->samples.items, group->samples.count,
                                        .time = clock_time_of_day(interval.end),
                                        .duration = interval.duration};
        struct fold_limits limits = {sender_most_bytes(sender), tags, hash_group(profile, group)};
        struct memory_stream file;
        int result = fold_write(&file, profile, &content, limits);
        if (result == 0) {
            struct push_batch batch = {.profile = file.bytes,
                                       .size = file.size,
                                       .unpacked_size = fold_unpacked_size(&file),
                                       .time = interval.end,
                                       .time_of_day = content.time};
            add_labels(&batch, profile, group, labels);
            sender_enqueue(sender, batch);
        } else {
            sender_count_loss(sender, strerror(-result));
            free(file.bytes);
        }
        array_free(&group->samples);
    }
    array_free(&packer.groups);
    table_free(&packer.group_index);
}
