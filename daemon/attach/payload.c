#include "daemon/attach/payload.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/symbols/elf/elf_file.h"

#define UNWINDER "libunwind-x86_64.so.8"

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 8U // from Linux 6.3
#endif

enum { ALL_SEALS = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE };

// Where its last segment ends, or 0 if it is no whole library.
static size_t loaded_size(const struct elf_file *file)
{
    uint64_t file_size = (uint64_t)file->status.st_size;
    uint64_t end = 0;
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_offset > file_size || segment.p_filesz > file_size - segment.p_offset)
            return 0;
        if (segment.p_offset + segment.p_filesz > end)
            end = segment.p_offset + segment.p_filesz;
    }
    return gelf_getclass(file->elf) == ELFCLASS64 && end >= sizeof(Elf64_Ehdr) ? end : 0;
}

// Symbols and debug sections would stay resident with the rest. The caller frees the image.
static Elf64_Ehdr *read_image(const char *path, size_t *size)
{
    struct elf_file *file = elf_file_open(path);
    if (!file)
        return NULL;

    *size = loaded_size(file);
    Elf64_Ehdr *image = *size ? memory_zeroed(*size, 1) : NULL;
    if (image && elf_file_read(file, 0, image, *size)) {
        image->e_shoff = image->e_shnum = image->e_shstrndx = 0;
    } else {
        free(image);
        image = NULL;
    }
    elf_file_close(file);
    return image;
}

// A library is mapped and never passed to exec, so it needs no MFD_EXEC, which vm.memfd_noexec may
// refuse.
static int make_sealed(const char *name, const void *bytes, size_t size)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_NOEXEC_SEAL);

    if (fd < 0 && errno == EINVAL)
        fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;

    errno = EFBIG; // for a short write
    if (pwrite(fd, bytes, size, 0) == (ssize_t)size && fcntl(fd, F_ADD_SEALS, ALL_SEALS) == 0)
        return fd;
    int code = errno;
    close(fd);
    return -code;
}

// A library names itself and those that it needs in its table of dynamic strings.
static void rename_in(void *image, size_t size, const char *name)
{
    char *end = (char *)image + size;

    for (char *at = image; (at = memmem(at, (size_t)(end - at), name, strlen(name) + 1));)
        *at++ = *ATTACH_INITIAL;
}

static int add_named(struct payload *payload, enum attach_file_kind kind, const char *path,
                     const char *name, struct error *error)
{
    struct attach_file file = {.kind = kind};
    size_t size;

    if (payload->count == MOST_ATTACH_FILES)
        return error_set(error, E2BIG, "%s is one more than the %d libraries that it can be given",
                         path, MOST_ATTACH_FILES);
    if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) < 0)
        return error_set(error, errno, "cannot read %s: %m; install heaptap again", path);
    Elf64_Ehdr *image = read_image(path, &size);
    if (!image)
        return error_set(error, ENOEXEC, "%s is not a whole library; install heaptap again", path);

    snprintf(file.name, sizeof file.name, "%s", name);
    payload->files[payload->count] = file;
    for (uint32_t i = 0; kind == ATTACH_FILE_LIBRARY && i <= payload->count; i++)
        if (payload->files[i].kind == ATTACH_FILE_LIBRARY)
            rename_in(image, size, payload->files[i].name);
    int fd = make_sealed(file.name, image, size);
    free(image);
    if (fd < 0)
        return error_set(error, -fd, "cannot copy %s into memory: %m", path);
    payload->fds[payload->count++] = fd;
    return 0;
}

int payload_add(struct payload *payload, enum attach_file_kind kind, const char *path,
                struct error *error)
{
    return add_named(payload, kind, path, basename(path), error);
}

// A process must have the parts of glibc from one build.
static bool needs_copy(const struct payload *payload, const char *name)
{
    static const char *const GLIBC[] = {LD_SO, LIBC_SO, LIBDL_SO, LIBM_SO, LIBPTHREAD_SO, LIBRT_SO};

    for (size_t i = 0; i < COUNT_OF(GLIBC); i++)
        if (strcmp(name, GLIBC[i]) == 0)
            return false;
    for (uint32_t i = 0; i < payload->count; i++)
        if (strcmp(name, payload->files[i].name) == 0)
            return false;
    return true;
}

// The loader relocates the dynamic section, unless that is read-only.
static const char *strings_of(const struct link_map *map)
{
    const ElfW(Dyn) *entry = map->l_ld;

    while (entry->d_tag != DT_STRTAB)
        entry++;
    return (const char *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < map->l_addr ? map->l_addr : 0));
}

// Our own loader does the search.
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static bool add_with_needs(struct payload *payload, const char *name, int depth)
{
    struct link_map *map;
    struct error ignored;

    if (!needs_copy(payload, name))
        return true;
    void *handle = depth < MOST_ATTACH_FILES ? dlopen(name, RTLD_LAZY | RTLD_LOCAL) : NULL;
    if (!handle)
        return false;

    bool is_whole = dlinfo(handle, RTLD_DI_LINKMAP, (void *)&map) == 0;
    for (size_t i = 0; is_whole && map->l_ld[i].d_tag != DT_NULL; i++)
        if (map->l_ld[i].d_tag == DT_NEEDED)
            is_whole =
                add_with_needs(payload, strings_of(map) + map->l_ld[i].d_un.d_val, depth + 1);
    is_whole =
        is_whole && add_named(payload, ATTACH_FILE_LIBRARY, map->l_name, name, &ignored) == 0;
    dlclose(handle);
    return is_whole;
}

static void cut_to(struct payload *payload, uint32_t count)
{
    while (payload->count > count) {
        close(payload->fds[--payload->count]);
        payload->files[payload->count] = (struct attach_file){0};
    }
}

void payload_add_unwinder(struct payload *payload)
{
    uint32_t before = payload->count;

    if (!add_with_needs(payload, UNWINDER, 0))
        cut_to(payload, before);
    for (uint32_t i = before; i < payload->count; i++)
        *payload->files[i].name = *ATTACH_INITIAL;
}

void payload_close(struct payload *payload)
{
    cut_to(payload, 0);
}
