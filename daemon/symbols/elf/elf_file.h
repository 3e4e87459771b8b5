// An open ELF file. It is read and never mapped, since whoever can truncate a mapped file can kill
// the process that reads it.
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct elf_file {
    int fd;      // or -1, if it is in memory
    void *image; // in that case
    Elf *elf;
    char *path;         // NULL if it came as a descriptor
    char *build_id;     // in lower-case hex; empty if it has none
    struct stat status; // as it was when opened
};

// Both return NULL for anything but a regular ELF file. The first takes the descriptor either way.
struct elf_file *elf_file_adopt(int fd);
struct elf_file *elf_file_open(const char *path);

// The same for a file in an allocated block, which it takes. elf_file_read() does not apply to it.
struct elf_file *elf_file_adopt_image(void *image, size_t size);

void elf_file_close(struct elf_file *file);

// False once the file has been written to. Ask after reading, and if so discard what was read.
bool elf_file_is_unchanged(const struct elf_file *file);

// True if all of the bytes were read and the file is unchanged.
bool elf_file_read(const struct elf_file *file, uint64_t offset, void *bytes, size_t size);

// The first section of that name that has contents, or NULL.
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);

// Its SHT_SYMTAB or SHT_DYNSYM, with names that end in a NUL; or NULL. `file` may be NULL.
Elf_Data *elf_file_symbols(const struct elf_file *file, unsigned section_type, Elf_Data **names);

// Writes a build id as hex. The caller frees it.
char *elf_build_id_text(const unsigned char *bytes, size_t size);
