#include "daemon/archive/generated_code.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/units.h"
#include "daemon/process/descriptor.h"
#include "daemon/profile/nameless.h"

// A map is read whole each time, so a large one is read less often.
enum { BYTES_PER_SECOND = 16 << 20 };

void generated_code_free(struct generated_code *code)
{
    array_free(&code->nameless);
}

void generated_code_note_module(struct generated_code *code, const char *path)
{
    code->is_jvm |= strcmp(basename(path), "libjvm.so") == 0;
}

// Anyone can put a file in /tmp, and an earlier process with this pid may have left one there.
static int open_map(const struct client_root *root, struct stat *status)
{
    char path[32];

    snprintf(path, sizeof path, "/tmp/perf-%d.map", root->own_pid);
    int fd = client_root_open_file(root, path, O_NOFOLLOW);
    if (fd >= 0 &&
        (fstat(fd, status) < 0 || status->st_uid != root->user || status->st_mtime < root->started))
        close(descriptor_take(&fd));
    return fd;
}

static bool may_have_map(struct generated_code *code, const struct client_root *root)
{
    if (!root || code->is_jvm || code->has_looked)
        return root && code->is_jvm;

    int fd = open_map(root, &(struct stat){0});
    descriptor_close(fd);
    code->has_looked = true;
    return fd >= 0;
}

uint32_t generated_code_locate(struct generated_code *code, const struct client_root *root,
                               uint64_t address, struct profile *profile)
{
    if (!code->module && may_have_map(code, root))
        code->module = profile_module(
            profile, &(struct profile_module){
                         .path = profile_string(profile, GENERATED_MODULE),
                         .stamp = hash_pair(profile->start_time, profile->modules.count),
                     });

    size_t known = profile->locations.count;
    uint32_t location = profile_location(profile, code->module, address);
    if (code->module && location >= known)
        *array_push(&code->nameless) = (struct perf_map_query){address, location};
    return location;
}

static bool is_unchanged(const struct stat *before, const struct stat *now)
{
    return before->st_ino == now->st_ino && before->st_size == now->st_size &&
           before->st_mtim.tv_sec == now->st_mtim.tv_sec &&
           before->st_mtim.tv_nsec == now->st_mtim.tv_nsec;
}

static int compare_addresses(const void *left_query, const void *right_query)
{
    const struct perf_map_query *left = left_query, *right = right_query;
    return (left->address > right->address) - (left->address < right->address);
}

static void drop_named(struct generated_code *code, struct profile *profile)
{
    size_t kept = 0;

    array_for_each (query, &code->nameless) {
        if (profile->locations.items[query->location].line_count == 0)
            code->nameless.items[kept++] = *query;
        else if (query->location < code->old_locations)
            profile->renamings++;
    }
    code->nameless.count = code->searched = kept;
}

static void read_map(struct generated_code *code, const struct client_root *root, uint64_t time,
                     struct profile *profile)
{
    struct stat map;
    int fd = open_map(root, &map);

    if (fd >= 0 && (code->searched < code->nameless.count || !is_unchanged(&code->map, &map))) {
        qsort(code->nameless.items, code->nameless.count, sizeof *code->nameless.items,
              compare_addresses);
        uint64_t size = perf_map_name(fd, (uint64_t)map.st_size, code->nameless.items,
                                      code->nameless.count, profile);
        drop_named(code, profile);
        code->map = map;
        code->next_read = time + size * SECOND / BYTES_PER_SECOND;
    }
    descriptor_close(fd);
}

void generated_code_name(struct generated_code *code, const struct client_root *root, uint64_t time,
                         bool is_last, struct profile *profile)
{
    if (code->nameless.count && (time >= code->next_read || is_last))
        read_map(code, root, time, profile);
    code->has_looked = false;
    code->old_locations = profile->locations.count;
}
