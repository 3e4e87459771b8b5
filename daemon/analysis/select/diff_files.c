#include "daemon/analysis/select/diff_files.h"

#include <string.h>

#include "daemon/base/memory.h"

static const char *with_last_folder(const char *path)
{
    const char *name = basename(path);
    const char *slash = name > path ? memrchr(path, '/', (size_t)(name - path - 1)) : NULL;

    return slash ? slash + 1 : path;
}

static struct file_ending *ending_of(struct diff_files *files, const char *text)
{
    uint32_t number = profile_string(files->pool, text);

    if (number >= files->endings.count)
        array_extend(&files->endings, number + 1 - files->endings.count);
    return &files->endings.items[number];
}

static void add_files(struct diff_files *files, const struct profile *profile, int side)
{
    bool *is_seen = memory_zeroed(profile->strings.count, sizeof *is_seen);

    array_for_each (line, &profile->lines) {
        if (!line->file || is_seen[line->file])
            continue;
        is_seen[line->file] = true;

        const char *path = profile_text(profile, line->file);
        struct file_ending *name = ending_of(files, basename(path));
        name->is_shared |= name->is_in[side];
        name->is_in[side] = true;
        ending_of(files, with_last_folder(path))->is_in[side] = true;
    }
    free(is_seen);
}

void diff_files_init(struct diff_files *files, const struct profile *before,
                     const struct profile *after)
{
    *files = (struct diff_files){profile_create()};
    add_files(files, before, 0);
    add_files(files, after, 1);
}

void diff_files_free(struct diff_files *files)
{
    profile_destroy(files->pool);
    array_free(&files->endings);
}

const char *diff_files_name(struct diff_files *files, const char *path)
{
    if (!ending_of(files, basename(path))->is_shared)
        return basename(path);

    const struct file_ending *longer = ending_of(files, with_last_folder(path));
    return longer->is_in[0] && longer->is_in[1] ? with_last_folder(path) : basename(path);
}
