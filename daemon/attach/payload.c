#include "daemon/attach/payload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/symbols/elf/elf_file.h"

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

int payload_add(struct payload *payload, enum attach_file_kind kind, const char *path,
                struct error *error)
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

    snprintf(file.name, sizeof file.name, "%s", basename(path));
    payload->files[payload->count] = file;
    int fd = make_sealed(file.name, image, size);
    free(image);
    if (fd < 0)
        return error_set(error, -fd, "cannot copy %s into memory: %m", path);
    payload->fds[payload->count++] = fd;
    return 0;
}

void payload_close(struct payload *payload)
{
    while (payload->count > 0) {
        close(payload->fds[--payload->count]);
        payload->files[payload->count] = (struct attach_file){0};
    }
}
