#include "daemon/attach/gates/image.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/attach.h"
#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/process.h"

enum {
    MOST_MODULES = 8192,
    MOST_SEGMENTS = 64,
    MOST_DYNAMIC_ENTRIES = 4096,
    LONGEST_CHAIN = 1 << 20
};

// The loader's list is not to be read while the loader changes it.
enum { ATTEMPTS = 200, PAUSE_MICROSECONDS = 5000 };

static bool read_at(int fd, uint64_t address, void *bytes, size_t size)
{
    return address <= INT64_MAX && pread(fd, bytes, size, (off_t)address) == (ssize_t)size;
}

bool image_read(const struct image *image, uint64_t address, void *bytes, size_t size)
{
    return read_at(image->memory, address, bytes, size);
}

// 0 if it cannot be read.
static uint32_t read_word(const struct image *image, uint64_t table, uint64_t index)
{
    uint32_t word = 0;

    return image_read(image, table + index * sizeof word, &word, sizeof word) ? word : 0;
}

static void read_dynamic(const struct image *image, struct image_module *module, uint64_t address)
{
    Elf64_Dyn entry;

    for (int i = 0; i < MOST_DYNAMIC_ENTRIES &&
                    image_read(image, address + i * sizeof entry, &entry, sizeof entry) &&
                    entry.d_tag != DT_NULL;
         i++) {
        // The loader adds the bias to these addresses, unless the dynamic section is read-only.
        uint64_t table = entry.d_un.d_ptr + (entry.d_un.d_ptr < module->bias ? module->bias : 0);
        if (entry.d_tag == DT_SYMTAB)
            module->symbols = table;
        else if (entry.d_tag == DT_STRTAB)
            module->names = table;
        else if (entry.d_tag == DT_GNU_HASH)
            module->gnu_hash = table;
        else if (entry.d_tag == DT_HASH)
            module->old_hash = table;
        else if (entry.d_tag == DT_VERSYM)
            module->versions = table;
    }
}

static bool read_module_from(const struct image *image, const struct mapping *first,
                             struct image_module *module)
{
    Elf64_Ehdr header;

    *module = (struct image_module){.start = first->start, .first_mapping = first};
    if (!image_read(image, first->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phnum == 0 || header.e_phnum > MOST_SEGMENTS ||
        !image_read(image, first->start + header.e_phoff,
                    array_extend(&module->segments, header.e_phnum),
                    header.e_phnum * sizeof(Elf64_Phdr)))
        return false;

    array_for_each (segment, &module->segments) {
        if (segment->p_type == PT_LOAD && !module->end)
            module->bias = first->start - (segment->p_vaddr - segment->p_offset);
        if (segment->p_type == PT_LOAD)
            module->end = module->bias + segment->p_vaddr + segment->p_memsz;
    }
    array_for_each (segment, &module->segments)
        if (segment->p_type == PT_DYNAMIC)
            read_dynamic(image, module, module->bias + segment->p_vaddr);
    return true;
}

// Finds the module that holds `address` and has this bias, which may be NULL for any. Its header is
// in a mapping of its file's first page, of which a small module has several.
static bool read_module(const struct image *image, uint64_t address, const uint64_t *bias,
                        struct image_module *module)
{
    const struct mapping *holder = maps_find(&image->mappings, address);

    for (const struct mapping *first = holder;
         first && first >= image->mappings.items && holder - first < MOST_SEGMENTS; first--) {
        if (first->offset != 0 || first->inode != holder->inode || first->is_shared)
            continue;
        if (read_module_from(image, first, module) && (!bias || module->bias == *bias))
            return true;
        array_free(&module->segments);
    }
    return false;
}

static bool is_named(const struct image *image, const struct image_module *module, uint32_t index,
                     const char *name, Elf64_Sym *symbol)
{
    enum { OLD_VERSION = 0x8000 };
    size_t size = strlen(name) + 1;
    char found[128];
    uint16_t version = 0;

    return size <= sizeof found &&
           image_read(image, module->symbols + index * sizeof *symbol, symbol, sizeof *symbol) &&
           symbol->st_shndx != SHN_UNDEF &&
           image_read(image, module->names + symbol->st_name, found, size) &&
           memcmp(found, name, size) == 0 &&
           (!module->versions || image_read(image, module->versions + index * sizeof version,
                                            &version, sizeof version)) &&
           !(version & OLD_VERSION);
}

static bool find_by_gnu_hash(const struct image *image, const struct image_module *module,
                             const char *name, Elf64_Sym *symbol)
{
    struct {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    } table;
    uint32_t hash = 5381;

    if (!image_read(image, module->gnu_hash, &table, sizeof table) || !table.bucket_count)
        return false;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;

    uint64_t buckets = module->gnu_hash + sizeof table + table.filter_words * sizeof(uint64_t);
    uint32_t first = read_word(image, buckets, hash % table.bucket_count);
    for (uint32_t index = first; first && index - first < LONGEST_CHAIN; index++) {
        uint32_t link = read_word(image, buckets, table.bucket_count + index - table.first_symbol);
        if ((link | 1) == (hash | 1) && is_named(image, module, index, name, symbol))
            return true;
        if (link & 1 || !link)
            break;
    }
    return false;
}

static bool find_by_old_hash(const struct image *image, const struct image_module *module,
                             const char *name, Elf64_Sym *symbol)
{
    uint32_t bucket_count = module->old_hash ? read_word(image, module->old_hash, 0) : 0;
    uint32_t hash = 0;

    for (const char *letter = name; *letter; letter++) {
        hash = (hash << 4) + (unsigned char)*letter;
        hash = (hash ^ (hash & 0xf0000000) >> 24) & 0x0fffffff;
    }

    uint32_t index = bucket_count ? read_word(image, module->old_hash, 2 + hash % bucket_count) : 0;
    for (int i = 0; index && i < LONGEST_CHAIN; i++) {
        if (is_named(image, module, index, name, symbol))
            return true;
        index = read_word(image, module->old_hash, UINT64_C(2) + bucket_count + index);
    }
    return false;
}

bool image_find(const struct image *image, const struct image_module *module, const char *name,
                Elf64_Sym *symbol)
{
    if (!(module->gnu_hash ? find_by_gnu_hash : find_by_old_hash)(image, module, name, symbol))
        return false;
    if (ELF64_ST_TYPE(symbol->st_info) != STT_TLS)
        symbol->st_value += module->bias;
    return true;
}

uint64_t image_address(const struct image *image, const struct image_module *module,
                       const char *name)
{
    Elf64_Sym symbol;

    return image_find(image, module, name, &symbol) ? symbol.st_value : 0;
}

uint64_t image_find_note(int fd, uint64_t bias, const Elf64_Phdr *segments, size_t count,
                         uint32_t type)
{
    enum { MOST_BYTES = 1 << 16 };
    struct {
        Elf64_Nhdr header;
        char name[sizeof OWN_NOTE_NAME];
    } note;

    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        uint64_t padding = segment->p_align == 8 ? 7 : 3;
        for (uint64_t at = 0; segment->p_type == PT_NOTE && at < MOST_BYTES &&
                              at + sizeof note <= segment->p_memsz &&
                              read_at(fd, bias + segment->p_vaddr + at, &note, sizeof note);) {
            at = (at + sizeof note.header + note.header.n_namesz + padding) & ~padding;
            if (note.header.n_type == type && note.header.n_namesz == sizeof note.name &&
                memcmp(note.name, OWN_NOTE_NAME, sizeof note.name) == 0)
                return bias + segment->p_vaddr + at;
            at = (at + note.header.n_descsz + padding) & ~padding;
        }
    }
    return 0;
}

const struct image_module *image_module_at(const struct image *image, uint64_t address)
{
    array_for_each (module, &image->modules)
        if (address >= module->start && address < module->end)
            return module;
    return NULL;
}

// Only root may open a mapping's own file, which is the one way to a file that has been deleted.
int image_open_file(const struct image *image, const struct image_module *module)
{
    const struct mapping *mapping = module->first_mapping;
    char *names[] = {
        memory_format("map_files/%llx-%llx", (unsigned long long)mapping->start,
                      (unsigned long long)mapping->end),
        memory_format("root%s", mapping->name),
        memory_copy_text("exe"),
    };
    int fd = -1;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct stat status;
        int path = fd < 0 ? process_open(image->pid, names[i], O_PATH) : -1;
        if (path >= 0 && fstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
            (i == 0 || status.st_ino == mapping->inode))
            fd = process_reopen(path, O_RDONLY);
        descriptor_close(path);
        free(names[i]);
    }
    return fd;
}

// An address in the loader: the kernel says where that is, unless it was run as the program.
static uint64_t find_loader(pid_t pid)
{
    int fd = process_open(pid, "auxv", O_RDONLY);
    uint64_t values[AT_BASE + 1] = {0};

    for (Elf64_auxv_t entry; fd >= 0 && read(fd, &entry, sizeof entry) == sizeof entry;)
        if (entry.a_type < COUNT_OF(values))
            values[entry.a_type] = entry.a_un.a_val;
    descriptor_close(fd);
    return values[AT_BASE] ? values[AT_BASE] : values[AT_PHDR];
}

static int find_list(const struct image *image, uint64_t *list, struct error *error)
{
    struct image_module loader;
    uint64_t address = find_loader(image->pid);

    if (!address || !read_module(image, address, NULL, &loader)) {
        int file = process_open(image->pid, "exe", O_RDONLY);
        Elf64_Ehdr header = {0};
        read_at(file, 0, &header, sizeof header);
        descriptor_close(file);
        if (header.e_ident[EI_CLASS] == ELFCLASS32)
            return error_set(error, ENOTSUP,
                             "it is a 32-bit program, which heaptap cannot profile");
        return error_set(error, EAGAIN, "it is starting or ending; try again");
    }

    bool is_musl = image_address(image, &loader, "_dl_debug_addr");
    *list = image_address(image, &loader, "_rtld_global")
                ? image_address(image, &loader, "_r_debug")
                : 0;
    array_free(&loader.segments);
    if (is_musl)
        return error_set(error, ENOTSUP,
                         "its C library is musl, and the malloc shim needs glibc; profile a build "
                         "for glibc");
    if (!*list)
        return error_set(error, ENOTSUP,
                         "it is linked statically, so it cannot load the malloc shim; link it "
                         "dynamically, or report its blocks with libheaptap.a");
    return 0;
}

static bool read_list(struct image *image, uint64_t list)
{
    struct r_debug before, after;
    struct link_map map;
    struct image_module module;

    if (!image_read(image, list, &before, sizeof before))
        return false;
    for (uint64_t at = (uint64_t)before.r_map; at; at = (uint64_t)map.l_next) {
        if (image->modules.count == MOST_MODULES || !image_read(image, at, &map, sizeof map))
            return false;
        if (read_module(image, (uint64_t)map.l_ld, &map.l_addr, &module))
            *array_push(&image->modules) = module;
    }

    array_for_each (each, &image->modules) {
        each->is_permanent = !image->glibc || !image->loader;
        if (!image->glibc && image_address(image, each, "gnu_get_libc_version"))
            image->glibc = each;
        if (!image->loader && image_address(image, each, "_rtld_global"))
            image->loader = each;
    }
    return image->glibc && image->loader && image_read(image, list, &after, sizeof after) &&
           before.r_state == RT_CONSISTENT && after.r_state == RT_CONSISTENT;
}

static int try_to_open(struct image *image, struct error *error)
{
    uint64_t list = 0;
    int result = maps_read(image->pid, &image->mappings);

    if (result < 0)
        return error_set(error, -result, "its mappings cannot be read: %m");
    result = find_list(image, &list, error);
    if (result == 0 && !read_list(image, list))
        return error_set(error, EAGAIN, "it is still starting, or is loading a library; try again");
    return result;
}

int image_open(struct image *image, pid_t pid, int memory, struct error *error)
{
    for (int attempt = 1;; attempt++) {
        *image = (struct image){pid, memory};
        int result = try_to_open(image, error);
        if (result != -EAGAIN || attempt == ATTEMPTS)
            return result;

        // The descriptor is of the program that ran when it was opened.
        char byte;
        if (pread(memory, &byte, 1, 0) == 0)
            return error_set(error, ESTALE, "it has just ended, or called exec; try again");
        image_free(image);
        usleep(PAUSE_MICROSECONDS);
    }
}

void image_free(struct image *image)
{
    array_for_each (module, &image->modules)
        array_free(&module->segments);
    array_free(&image->modules);
    maps_free(&image->mappings);
}
