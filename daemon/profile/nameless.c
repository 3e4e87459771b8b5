#include "daemon/profile/nameless.h"

#include <string.h>

#include "daemon/base/memory.h"

enum { HAS_NAMELESS = 1, HAS_STARTS = 2 };

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool nameless_is_system_file(const char *path)
{
    if (starts_with(path, "/usr/"))
        path += strlen("/usr");
    return starts_with(path, "/bin/") || starts_with(path, "/sbin/") ||
           starts_with(path, "/lib/") || starts_with(path, "/lib64/") ||
           starts_with(path, "/libexec/");
}

static const char *module_name(const struct profile *profile, uint32_t module)
{
    return basename(profile_text(profile, profile->modules.items[module].path));
}

// Adds the names of its modules that have nameless locations and no starts to those of `names`.
static void list_ungrouped(const struct profile *profile, struct profile *names)
{
    uint8_t *traits = memory_zeroed(profile->modules.count, sizeof *traits);

    array_for_each (location, &profile->locations)
        if (location->line_count == 0)
            traits[location->module] |= HAS_NAMELESS | (location->function_offset ? HAS_STARTS : 0);
    for (uint32_t module = 1; module < profile->modules.count; module++)
        if (traits[module] == HAS_NAMELESS)
            profile_string(names, module_name(profile, module));
    free(traits);
}

static void forget_starts(struct profile *profile, struct profile *names, size_t listed)
{
    bool *is_listed = memory_zeroed(profile->modules.count, sizeof *is_listed);

    for (uint32_t module = 1; module < profile->modules.count; module++)
        is_listed[module] = profile_string(names, module_name(profile, module)) < listed;
    array_for_each (location, &profile->locations)
        if (is_listed[location->module])
            location->function_offset = 0;
    free(is_listed);
}

void nameless_make_alike(struct profile *one, struct profile *other)
{
    if (one == other)
        return;

    struct profile *names = profile_create();
    list_ungrouped(one, names);
    list_ungrouped(other, names);

    size_t listed = names->strings.count;
    forget_starts(one, names, listed);
    forget_starts(other, names, listed);
    profile_destroy(names);
}
