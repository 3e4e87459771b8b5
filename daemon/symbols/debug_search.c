#include "daemon/symbols/debug_search.h"

#include <string.h>
#include <zlib.h>

#include "daemon/base/memory.h"

enum { CHECKSUM_CHUNK = 1 << 16 };

struct search {
    const char *build_id; // if empty, the checksum decides
    uint32_t checksum;
    struct elf_file *found;
    bool is_done; // a file that has symbols but no DWARF is kept until a better one turns up
};

// A section that holds a file name and then a proof of identity.
struct file_link {
    const char *name;
    const unsigned char *proof;
    size_t proof_size;
};

bool debug_search_has_dwarf(const struct elf_file *file)
{
    GElf_Shdr header;
    return file && (elf_file_section(file, ".debug_info", &header) ||
                    elf_file_section(file, ".zdebug_info", &header));
}

char *debug_search_beside(const char *path, const char *name)
{
    return memory_format("%.*s%s", (int)(basename(path) - path), path, name);
}

static bool has_checksum(const struct elf_file *file, uint32_t expected)
{
    unsigned char chunk[CHECKSUM_CHUNK];
    uint64_t size = (uint64_t)file->status.st_size;
    uLong checksum = 0;

    for (uint64_t offset = 0; offset < size; offset += sizeof chunk) {
        size_t count = size - offset < sizeof chunk ? size - offset : sizeof chunk;
        if (!elf_file_read(file, offset, chunk, count))
            return false;
        checksum = crc32(checksum, chunk, (uInt)count);
    }
    return checksum == expected;
}

static bool belongs(const struct search *search, const struct elf_file *file)
{
    return strcmp(file->build_id, search->build_id) == 0 &&
           (search->build_id[0] || has_checksum(file, search->checksum));
}

// Takes the path.
static void try_path(struct search *search, char *path)
{
    struct elf_file *file = search->is_done ? NULL : elf_file_open(path);
    free(path);

    GElf_Shdr header;
    if (!file || !belongs(search, file)) {
        elf_file_close(file);
        return;
    }

    search->is_done = debug_search_has_dwarf(file);
    if (search->is_done || !search->found || elf_file_section(file, ".symtab", &header)) {
        elf_file_close(search->found);
        search->found = file;
    } else {
        elf_file_close(file);
    }
}

static void try_build_id(struct search *search, const char *folder)
{
    const char *id = search->build_id;
    if (strlen(id) > 2 && !strchr(id, '/'))
        try_path(search, memory_format("%s/.build-id/%.2s/%s.debug", folder, id, id + 2));
}

static void try_servers(struct search *search, struct debuginfod *servers)
{
    char *path = servers && !search->is_done ? debuginfod_fetch(servers, search->build_id) : NULL;
    if (path)
        try_path(search, path);
}

static bool read_link(const struct elf_file *file, const char *section, struct file_link *link)
{
    GElf_Shdr header;
    Elf_Data *data = file ? elf_getdata(elf_file_section(file, section, &header), NULL) : NULL;
    if (!data || !data->d_buf || !elf_file_is_unchanged(file))
        return false;

    size_t length = strnlen(data->d_buf, data->d_size);
    if (length + sizeof(uint32_t) >= data->d_size)
        return false;

    link->name = data->d_buf;
    link->proof = (const unsigned char *)data->d_buf + length + 1;
    link->proof_size = data->d_size - length - 1;
    return true;
}

static void try_debug_link(struct search *search, struct debug_folders *folders, const char *path,
                           const char *name)
{
    char *beside = debug_search_beside(path, name);
    char *hidden = debug_search_beside(path, ".debug");

    try_path(search, memory_copy_text(beside));
    try_path(search, memory_format("%s/%s", hidden, name));
    array_for_each (folder, &folders->paths) {
        try_path(search, memory_format("%s/%s", *folder, beside));
        try_path(search, memory_format("%s/%s", *folder, name));
    }

    free(hidden);
    free(beside);
}

struct elf_file *debug_search_module(struct debug_folders *folders, const char *path,
                                     const char *build_id, const struct elf_file *binary)
{
    struct search search = {.build_id = build_id};
    struct file_link link;

    bool has_link = read_link(binary, ".gnu_debuglink", &link);
    if (has_link)
        memcpy(&search.checksum, link.proof + link.proof_size - sizeof search.checksum,
               sizeof search.checksum);
    else if (!build_id[0])
        return NULL;

    array_for_each (folder, &folders->paths) {
        try_build_id(&search, *folder);
        try_path(&search, memory_format("%s/%s", *folder, basename(path)));
        try_path(&search, memory_format("%s/%s.debug", *folder, basename(path)));
    }
    if (has_link)
        try_debug_link(&search, folders, path, link.name);
    try_servers(&search, folders->debuginfod);
    return search.found;
}

struct elf_file *debug_search_shared(struct debug_folders *folders, const char *path,
                                     const struct elf_file *file)
{
    struct file_link link;
    if (!read_link(file, ".gnu_debugaltlink", &link))
        return NULL;

    char *build_id = elf_build_id_text(link.proof, link.proof_size);
    struct search search = {.build_id = build_id};

    // A relative link starts from the file itself, not from a symbolic link in a build-id folder.
    char *real_path = realpath(path, NULL);
    try_path(&search, link.name[0] == '/'
                          ? memory_copy_text(link.name)
                          : debug_search_beside(real_path ? real_path : path, link.name));

    // Packages keep these files in a .dwz folder, which may have been unpacked somewhere else.
    const char *packaged = strstr(link.name, "/.dwz/");
    array_for_each (folder, &folders->paths) {
        try_build_id(&search, *folder);
        try_path(&search,
                 memory_format("%s/%s", *folder, packaged ? packaged : basename(link.name)));
    }
    try_servers(&search, folders->debuginfod);

    free(real_path);
    free(build_id);
    return search.found;
}
