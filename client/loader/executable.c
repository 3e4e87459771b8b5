#include "client/loader/executable.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "client/base/pages.h"

// The kernel lets nobody write to the file of a running program, so it is safe to map.
struct file {
    const char *bytes;
    size_t size;
};

static struct file map_file(void)
{
    struct stat status = {0};
    struct file file = {0};

    if (!system_begin(NEEDED_TO_BE_FOUND))
        return file;
    long fd = system_call(SYS_openat, AT_FDCWD, "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        system_call(SYS_fstat, fd, &status);
        file.bytes = pages_share_read_only((size_t)status.st_size, (int)fd);
        file.size = file.bytes ? (size_t)status.st_size : 0;
        system_call(SYS_close, fd);
    }
    system_end();
    return file;
}

static const void *part_of(struct file file, uint64_t offset, uint64_t size)
{
    return offset < file.size && size <= file.size - offset ? file.bytes + offset : NULL;
}

// It is the loader's file if that was run as a program.
static bool is_file_of(const struct library *executable, struct file file,
                       const ElfW(Ehdr) * header)
{
    size_t size = executable->segments.count * sizeof(ElfW(Phdr));
    const void *segments = part_of(file, header->e_phoff, size);

    return segments && memcmp(segments, executable->segments.items, size) == 0;
}

static void visit_table(struct file file, uintptr_t base, const ElfW(Shdr) * table,
                        const ElfW(Shdr) * strings, function_visitor *visit, void *context)
{
    const ElfW(Sym) *symbols = part_of(file, table->sh_offset, table->sh_size);
    const char *names = part_of(file, strings->sh_offset, strings->sh_size);

    if (!symbols || !names || !strings->sh_size || names[strings->sh_size - 1])
        return;
    for (const ElfW(Sym) *each = symbols; each < symbols + table->sh_size / sizeof *each; each++)
        if (ELF64_ST_TYPE(each->st_info) == STT_FUNC && each->st_shndx != SHN_UNDEF &&
            each->st_name < strings->sh_size)
            visit(context, names + each->st_name, base + each->st_value, each->st_size);
}

void executable_each_function(const struct library *executable, function_visitor *visit,
                              void *context)
{
    struct file file = map_file();
    const ElfW(Ehdr) *header = part_of(file, 0, sizeof *header);
    const ElfW(Shdr) *sections =
        header && is_file_of(executable, file, header)
            ? part_of(file, header->e_shoff, header->e_shnum * sizeof *sections)
            : NULL;

    for (size_t i = 0; sections && i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_SYMTAB && sections[i].sh_link < header->e_shnum)
            visit_table(file, executable->base, &sections[i], &sections[sections[i].sh_link], visit,
                        context);
    pages_unmap(file.bytes, file.size);
}
