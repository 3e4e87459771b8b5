#include "daemon/process/executable.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "daemon/process/descriptor.h"

enum { LONGEST_FIRST_LINE = 256, MOST_INTERPRETERS = 4 }; // the kernel's limits

extern const Elf64_Ehdr __ehdr_start; // NOLINT: the linker's name for our own header

static bool has_soname(Elf *elf, const GElf_Phdr *dynamic)
{
    Elf_Data *data =
        elf_getdata_rawchunk(elf, (int64_t)dynamic->p_offset, dynamic->p_filesz, ELF_T_DYN);
    GElf_Dyn entry;

    for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
        if (entry.d_tag == DT_SONAME)
            return true;
    return false;
}

// The loader can be run as a program, as ldd does with those of both widths. It has no interpreter
// either, but it is a library, with a name.
static enum executable_kind kind_of(Elf *elf, const GElf_Ehdr *header)
{
    bool has_interpreter = false;
    bool is_library = false;
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        has_interpreter |= segment.p_type == PT_INTERP;
        is_library |= segment.p_type == PT_DYNAMIC && has_soname(elf, &segment);
    }
    if (is_library && !has_interpreter)
        return EXECUTABLE_ORDINARY;
    if (header->e_ident[EI_CLASS] != ELFCLASS64)
        return EXECUTABLE_32_BIT;
    if (header->e_machine != __ehdr_start.e_machine)
        return EXECUTABLE_FOREIGN;
    return has_interpreter ? EXECUTABLE_ORDINARY : EXECUTABLE_STATIC;
}

static enum executable_kind inspect_elf(int fd)
{
    GElf_Ehdr header;

    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    enum executable_kind kind =
        elf && gelf_getehdr(elf, &header) ? kind_of(elf, &header) : EXECUTABLE_UNKNOWN;
    elf_end(elf);
    return kind;
}

static bool is_privileged(const char *path, const struct stat *status)
{
    return (status->st_mode & S_ISUID && status->st_uid != getuid()) ||
           (status->st_mode & S_ISGID && status->st_gid != getgid()) ||
           getxattr(path, "security.capability", NULL, 0) > 0;
}

enum executable_kind executable_inspect(const char *path)
{
    char line[LONGEST_FIRST_LINE + 1];

    for (int depth = 0; depth <= MOST_INTERPRETERS; depth++) {
        struct stat status;
        if (path[0] != '/' || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
            break;

        bool has_privileges = is_privileged(path, &status);
        int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        ssize_t size = fd < 0 ? 0 : read(fd, line, LONGEST_FIRST_LINE);
        line[size > 0 ? size : 0] = '\0';
        bool is_script = size >= 2 && line[0] == '#' && line[1] == '!';
        enum executable_kind kind = is_script ? EXECUTABLE_ORDINARY : inspect_elf(fd);
        descriptor_close(fd);
        if (!is_script)
            return has_privileges && kind != EXECUTABLE_STATIC ? EXECUTABLE_PRIVILEGED : kind;

        char *interpreter = line + 2 + strspn(line + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        path = interpreter;
    }
    return EXECUTABLE_UNKNOWN;
}
