#include "daemon/symbols/elf/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

char *elf_build_id_text(const unsigned char *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    char *text = memory_zeroed(size + 1, 2);

    for (size_t i = 0; i < size; i++) {
        text[2 * i] = digits[bytes[i] >> 4];
        text[2 * i + 1] = digits[bytes[i] & 15];
    }
    return text;
}

static char *build_id_in_notes(Elf_Data *notes)
{
    GElf_Nhdr note;
    size_t offset = 0, name, contents;

    while (notes && (offset = gelf_getnote(notes, offset, &note, &name, &contents))) {
        const unsigned char *bytes = notes->d_buf;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(bytes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
            return elf_build_id_text(bytes + contents, note.n_descsz);
    }
    return NULL;
}

static char *read_build_id(Elf *elf)
{
    char *build_id = NULL;
    GElf_Shdr header;
    GElf_Phdr segment;

    for (Elf_Scn *section = NULL; !build_id && (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE)
            build_id = build_id_in_notes(elf_getdata(section, NULL));

    // A program runs without its section headers.
    for (int i = 0; !build_id && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_NOTE)
            build_id = build_id_in_notes(
                elf_getdata_rawchunk(elf, (int64_t)segment.p_offset, segment.p_filesz,
                                     segment.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR));

    return build_id ? build_id : memory_copy_text("");
}

static struct elf_file *create(int fd, void *image)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);

    struct elf_file *file = memory_zeroed(1, sizeof *file);
    file->fd = fd;
    file->image = image;
    return file;
}

static struct elf_file *keep_if_elf(struct elf_file *file)
{
    if (elf_kind(file->elf) != ELF_K_ELF) {
        elf_file_close(file);
        return NULL;
    }

    file->build_id = read_build_id(file->elf);
    return file;
}

struct elf_file *elf_file_adopt(int fd)
{
    struct elf_file *file = create(fd, NULL);

    if (fstat(fd, &file->status) == 0 && S_ISREG(file->status.st_mode))
        file->elf = elf_begin(fd, ELF_C_READ, NULL);
    return keep_if_elf(file);
}

struct elf_file *elf_file_adopt_image(void *image, size_t size)
{
    struct elf_file *file = create(-1, image);

    file->elf = elf_memory(image, size);
    return keep_if_elf(file);
}

struct elf_file *elf_file_open(const char *path)
{
    // Paths come from the profiled program, and merely opening a device can have effects.
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;

    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct elf_file *file = fd < 0 ? NULL : elf_file_adopt(fd);
    if (file)
        file->path = memory_copy_text(path);
    return file;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;

    elf_end(file->elf);
    if (file->fd >= 0)
        close(file->fd);
    free(file->image);
    free(file->path);
    free(file->build_id);
    free(file);
}

bool elf_file_is_unchanged(const struct elf_file *file)
{
    if (file->image)
        return true;

    // The change time is no use here: deleting or renaming the file moves it, and does no harm.
    struct stat now;
    return fstat(file->fd, &now) == 0 && now.st_size == file->status.st_size &&
           now.st_mtim.tv_sec == file->status.st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == file->status.st_mtim.tv_nsec;
}

bool elf_file_read(const struct elf_file *file, uint64_t offset, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return elf_file_is_unchanged(file);
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (elf_getshdrstrndx(file->elf, &names) < 0)
        return NULL;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS || !header->sh_size)
            continue;
        const char *found = elf_strptr(file->elf, names, header->sh_name);
        if (found && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

static bool is_terminated(const Elf_Data *names)
{
    return names && names->d_buf && names->d_size &&
           ((const char *)names->d_buf)[names->d_size - 1] == '\0';
}

Elf_Data *elf_file_symbols(const struct elf_file *file, unsigned section_type, Elf_Data **names)
{
    for (Elf_Scn *section = NULL; file && (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != section_type)
            continue;

        Elf_Data *symbols = elf_getdata(section, NULL);
        *names = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
        if (symbols && is_terminated(*names) && elf_file_is_unchanged(file))
            return symbols;
    }
    return NULL;
}
