#include "daemon/process/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "daemon/base/memory.h"
#include "daemon/process/process.h"

static bool parse(char *line, struct mapping *mapping)
{
    char rights[5];
    unsigned major, minor;
    int name_at = 0;

    line[strcspn(line, "\n")] = '\0';
    // NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
               &mapping->start, &mapping->end, rights, &mapping->offset, &major, &minor,
               &mapping->inode, &name_at) != 7)
        return false;

    mapping->device = makedev(major, minor);
    mapping->protection = (rights[0] == 'r' ? PROT_READ : 0) | (rights[1] == 'w' ? PROT_WRITE : 0) |
                          (rights[2] == 'x' ? PROT_EXEC : 0);
    mapping->is_shared = rights[3] == 's';
    mapping->name = memory_copy_text(line + name_at);
    return true;
}

int maps_read(pid_t pid, mapping_list *mappings)
{
    int fd = process_open(pid, "maps", O_RDONLY);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    char *line = NULL;
    size_t size = 0;

    if (!file)
        return -errno;
    for (struct mapping mapping; getline(&line, &size, file) > 0;)
        if (parse(line, &mapping))
            *array_push(mappings) = mapping;
    free(line);
    fclose(file);
    return 0;
}

void maps_free(mapping_list *mappings)
{
    array_for_each (mapping, mappings)
        free(mapping->name);
    array_free(mappings);
}

static int compare_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct mapping *mapping = item;

    return address < mapping->start ? -1 : address >= mapping->end;
}

const struct mapping *maps_find(const mapping_list *mappings, uint64_t address)
{
    return mappings->count ? bsearch(&address, mappings->items, mappings->count,
                                     sizeof *mappings->items, compare_address)
                           : NULL;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool maps_is_device(const struct mapping *mapping)
{
    const char *name = mapping->name;

    if (starts_with(name, "/dev/"))
        return !starts_with(name, "/dev/zero") && !starts_with(name, "/dev/shm/") &&
               !starts_with(name, "/dev/hugepages/");
    return starts_with(name, "anon_inode:") || starts_with(name, "/sys/") ||
           starts_with(name, "/dmabuf:");
}
