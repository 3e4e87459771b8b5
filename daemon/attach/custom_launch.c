#include "daemon/attach/custom_launch.h"

#include <errno.h>
#include <string.h>

#include "daemon/attach/functions/libraries.h"
#include "daemon/base/memory.h"
#include "daemon/process/executable.h"

// No module is loaded yet, so each gets a made-up bias that keeps their addresses apart.
enum { MODULE_SHIFT = 48, LARGEST_FUNCTION = 1 << 24 };

struct program_files {
    path_list paths; // the executable's is first
    ARRAY(struct elf_file *) opened;
    ARRAY(struct module_file) modules;
};

static const char *find_obstacle(const char *path, const struct elf_file *program)
{
    enum executable_kind kind = executable_inspect(path);
    const char *loader = program ? libraries_find_loader(program) : NULL;
    GElf_Ehdr header;

    if (!program)
        return "it is a script, or no program that heaptap can read; give the program that has the "
               "functions as the command, or use -p once that runs";
    if (!gelf_getehdr(program->elf, &header) || header.e_machine != EM_X86_64 ||
        kind == EXECUTABLE_32_BIT || kind == EXECUTABLE_FOREIGN)
        return "hooks work only on x86-64; report its blocks through heaptap's API instead";
    if (kind == EXECUTABLE_PRIVILEGED)
        return "it is setuid or has capabilities, so it takes no preload; run a plain copy";
    if (!loader)
        return "it is statically linked; link it dynamically, or use heaptap's API";
    if (strstr(loader, "ld-musl"))
        return "it uses musl, and heaptap's shim needs glibc; build it against glibc";
    return NULL;
}

// Takes the file, which may be NULL.
static void add_module(struct program_files *files, struct elf_file *file)
{
    size_t index = files->modules.count;

    *array_push(&files->opened) = file;
    *array_push(&files->modules) = (struct module_file){
        file ? file->fd : -1, files->paths.items[index], (uint64_t)index << MODULE_SHIFT};
}

// $ORIGIN is the folder of the file itself, and not of a link to it.
static int open_files(struct program_files *files, const char *program, struct error *error)
{
    char *path = realpath(program, NULL);

    if (!path)
        return error_set(error, errno, "cannot read %s: %m", program);
    *array_push(&files->paths) = path;
    add_module(files, elf_file_open(path));

    const char *obstacle = find_obstacle(path, files->opened.items[0]);
    if (obstacle)
        return error_set(error, ENOEXEC, "cannot hook the functions of %s: %s", program, obstacle);

    int result =
        libraries_list(libraries_find_loader(files->opened.items[0]), path, &files->paths, error);
    for (size_t i = 1; i < files->paths.count; i++)
        add_module(files, elf_file_open(files->paths.items[i]));
    return result;
}

static void close_files(struct program_files *files)
{
    array_for_each (file, &files->opened)
        elf_file_close(*file);
    array_for_each (path, &files->paths)
        free(*path);
    array_free(&files->opened);
    array_free(&files->paths);
    array_free(&files->modules);
}

static uint64_t unbiased(uint64_t address)
{
    return address & ((UINT64_C(1) << MODULE_SHIFT) - 1);
}

// Reads `size` bytes as they will be mapped, and returns how many there were. The last page of a
// segment goes on with whatever follows it in the file.
static size_t read_code(const struct elf_file *file, uint64_t address, uint8_t *bytes, size_t size)
{
    enum { PAGE = 4096 };
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) ||
            address - segment.p_vaddr >= segment.p_filesz)
            continue;

        uint64_t end = (segment.p_vaddr + segment.p_filesz + PAGE - 1) / PAGE * PAGE;
        size = size < end - address ? size : end - address;
        return elf_file_read(file, segment.p_offset + address - segment.p_vaddr, bytes, size) ? size
                                                                                              : 0;
    }
    return 0;
}

static bool read_elsewhere(const void *file, uint64_t address, uint8_t *bytes, size_t size)
{
    return read_code(file, unbiased(address), bytes, size) == size;
}

// Also sets the spec's checksum.
static enum detour_result try_detour(const struct program_files *files,
                                     const struct hook_list *list, struct hook_spec *spec)
{
    if (spec->size == 0 || spec->size > LARGEST_FUNCTION)
        return DETOUR_UNREADABLE;

    const struct elf_file *file = files->opened.items[spec->address >> MODULE_SHIFT];
    uint8_t *bytes = memory_zeroed(spec->size + DETOUR_MARGIN, 1);
    size_t readable = read_code(file, unbiased(spec->address), bytes, spec->size + DETOUR_MARGIN);
    struct function_code code = hook_function(spec, bytes, readable, read_elsewhere, file);
    struct detour detour;

    enum detour_result result =
        readable < spec->size ? DETOUR_UNREADABLE
        : hook_is_covered(list, spec, &code)
            ? DETOUR_POSSIBLE
            : detour_plan(&code, DETOUR_ALONE | DETOUR_THROUGH_PADDING, &detour);
    spec->checksum = hook_checksum(bytes, spec->size);
    free(bytes);
    return result;
}

static int check_detours(const struct custom_allocators *allocators,
                         const struct program_files *files, struct hook_list *list,
                         struct error *error)
{
    for (struct hook_spec *spec = list->specs; spec < list->specs + list->count; spec++) {
        enum detour_result result = try_detour(files, list, spec);
        if (result != DETOUR_POSSIBLE)
            return error_set(error, ENOTSUP, "cannot hook %s in %s: %s",
                             custom_allocators_name(allocators, spec),
                             files->paths.items[spec->address >> MODULE_SHIFT],
                             result == DETOUR_UNREADABLE
                                 ? "it has no size, or bytes that heaptap cannot decode; name a "
                                   "function that calls it"
                                 : "its first instructions leave no room for a jump; mark it "
                                   "__attribute__((aligned(16), patchable_function_entry(5)))");
    }
    return 0;
}

static void put_in_environment(struct hook_list *list)
{
    for (uint32_t i = 0; i < list->count; i++)
        list->specs[i].address = unbiased(list->specs[i].address);

    char *text =
        elf_build_id_text((const unsigned char *)list,
                          offsetof(struct hook_list, specs) + list->count * sizeof *list->specs);
    setenv(HOOKS_VARIABLE, text, 1);
    free(text);
}

int custom_launch_prepare(const struct custom_allocators *allocators, const char *program,
                          const text_list *debug_folders, struct error *error)
{
    struct program_files files = {0};
    struct hook_list list = {0};

    int result = open_files(&files, program, error);
    if (result == 0)
        result = custom_allocators_find(allocators, files.modules.items, files.modules.count,
                                        debug_folders, true, &list, error);
    if (result == 0)
        result = check_detours(allocators, &files, &list, error);
    if (result == 0)
        put_in_environment(&list);
    close_files(&files);
    return result;
}
