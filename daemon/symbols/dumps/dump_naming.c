#include "daemon/symbols/dumps/dump_naming.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/instruction.h"
#include "daemon/base/memory.h"
#include "daemon/symbols/debug_search.h"
#include "daemon/symbols/elf/unwind_table.h"
#include "daemon/symbols/symbolizer.h"

enum {
    LONGEST_CALL = 8,
    // Unwinders go astray now and then, so one address in so many may follow no call.
    ADDRESSES_PER_STRAY = 100,
};

static const char ABSENT[] = "is not here";
static const char OTHER_BUILD[] = "is another build";

// A file that may be the one that ran.
struct candidate {
    struct elf_file *file;
    GElf_Phdr code; // the segment that has the mapping's size
    uint64_t bias;
    bool *is_stray; // for each of the mapping's addresses: no call comes before it
};

static bool find_code(struct candidate *candidate, const struct code_mapping *mapping)
{
    GElf_Phdr *code = &candidate->code;

    for (int i = 0; gelf_getphdr(candidate->file->elf, i, code); i++) {
        if (code->p_type != PT_LOAD || !(code->p_flags & PF_X))
            continue;
        for (uint64_t page = 4 << 10; page <= 64 << 10; page *= 4) {
            uint64_t start = code->p_vaddr / page * page;
            uint64_t end = (code->p_vaddr + code->p_filesz + page - 1) / page * page;

            candidate->bias = mapping->start - start;
            if (end - start == mapping->end - mapping->start &&
                (!mapping->has_offset || mapping->offset == code->p_offset / page * page))
                return true;
        }
    }
    return false;
}

// `bytes` are those before `address`.
static bool ends_with_x86_call(const uint8_t *bytes, uint64_t address, const GElf_Phdr *code)
{
    for (size_t length = 2; length <= LONGEST_CALL; length++) {
        struct instruction call;
        if (!instruction_decode(bytes + LONGEST_CALL - length, length, &call) ||
            call.length != length)
            continue;

        // A file may have other segments of code, but none that lies far off.
        uint64_t reach = 2 * (code->p_vaddr + code->p_filesz);
        enum flow flow = instruction_flow(&call);
        if (flow == FLOW_INDIRECT_CALL ||
            (flow == FLOW_CALL && address + (uint64_t)call.immediate < reach))
            return true;
    }
    return false;
}

// BL, BLR, or a BLR that authenticates its pointer.
static bool ends_with_arm_call(const uint8_t *bytes)
{
    uint32_t word;

    memcpy(&word, bytes + LONGEST_CALL - sizeof word, sizeof word);
    word = le32toh(word);
    return (word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000;
}

static bool follows_call(const struct candidate *candidate, uint64_t address)
{
    const GElf_Phdr *code = &candidate->code;
    uint64_t within = address - code->p_vaddr;
    size_t size = within < LONGEST_CALL ? within : LONGEST_CALL;
    uint8_t bytes[LONGEST_CALL] = {0};
    GElf_Ehdr header;

    if (within > code->p_filesz || !gelf_getehdr(candidate->file->elf, &header) ||
        !elf_file_read(candidate->file, code->p_offset + within - size, bytes + LONGEST_CALL - size,
                       size))
        return false;
    if (header.e_machine == EM_AARCH64)
        return ends_with_arm_call(bytes);
    return header.e_machine != EM_X86_64 || ends_with_x86_call(bytes, address, code);
}

// Signal handlers and makecontext()'s functions return to the start of a routine. The unwind table
// has that for signals begin one byte early.
static bool starts_routine(const struct unwind_table *table, uint64_t address)
{
    uint32_t offset = table ? unwind_table_offset(table, address + 1) : 0;
    return offset == 1 || offset == 2;
}

static bool has_the_calls(struct candidate *candidate, struct code_mapping *mapping)
{
    struct unwind_table *table = unwind_table_read(candidate->file);
    size_t calls = 0;
    size_t unexplained = 0;

    candidate->is_stray = memory_zeroed(mapping->address_count, sizeof *candidate->is_stray);
    for (size_t i = 0; i < mapping->address_count; i++) {
        struct dumped_address *entry = &mapping->addresses[i];
        uint64_t address = entry->address - candidate->bias;

        candidate->is_stray[i] = !follows_call(candidate, address);
        entry->may_end_signal = candidate->is_stray[i] && starts_routine(table, address);
    }
    unwind_table_destroy(table);

    for (size_t i = 0; i < mapping->address_count; i++) {
        const struct dumped_address *entry = &mapping->addresses[i];

        calls += !candidate->is_stray[i];
        unexplained += candidate->is_stray[i] && !entry->may_end_signal &&
                       !(entry->callee && entry->callee->may_end_signal);
    }
    return unexplained <= calls / ADDRESSES_PER_STRAY;
}

static void name_addresses(const struct candidate *candidate, struct profile *profile,
                           struct code_mapping *mapping)
{
    struct symbolizer *symbolizer = symbolizer_create(NULL);
    uint32_t module =
        code_mapping_place(mapping, profile, candidate->file->build_id, candidate->bias);
    int fd = fcntl(candidate->file->fd, F_DUPFD_CLOEXEC, 0);

    if (fd >= 0)
        symbolizer_offer_file(symbolizer, profile, module, fd);
    for (size_t i = 0; i < mapping->address_count; i++)
        if (!candidate->is_stray[i])
            symbolizer_resolve(symbolizer, profile, mapping->addresses[i].location);
    symbolizer_destroy(symbolizer);
}

// A build that differs only in its names or lines has the same calls, so its age must tell.
static const char *judge_age(const struct elf_file *file, const struct code_mapping *mapping,
                             const char *dump_path)
{
    const struct timespec *built = &file->status.st_mtim;
    struct stat dump;

    if (mapping->is_deleted)
        return "was replaced while the program ran";
    if ((strcmp(dump_path, "-") == 0 ? fstat(STDIN_FILENO, &dump) : stat(dump_path, &dump)) < 0 ||
        !S_ISREG(dump.st_mode))
        return NULL;

    bool is_newer = built->tv_sec != dump.st_mtim.tv_sec ? built->tv_sec > dump.st_mtim.tv_sec
                                                         : built->tv_nsec > dump.st_mtim.tv_nsec;
    return is_newer ? "is newer than the dump (if it is the same build, touch the dump)" : NULL;
}

// A copy that the user has put beside the dump may be of any age.
static const char *try_file(const char *path, const char *dump_path, bool is_copy,
                            struct profile *profile, struct code_mapping *mapping)
{
    struct candidate candidate = {elf_file_open(path)};
    const char *reason = NULL;

    if (!candidate.file)
        return access(path, F_OK) < 0 && errno != EACCES ? ABSENT : "cannot be read as a binary";

    if (!find_code(&candidate, mapping) || !has_the_calls(&candidate, mapping))
        reason = OTHER_BUILD;
    else if (!is_copy)
        reason = judge_age(candidate.file, mapping, dump_path);
    if (!reason)
        name_addresses(&candidate, profile, mapping);

    free(candidate.is_stray);
    elf_file_close(candidate.file);
    return reason;
}

static bool is_same_file(const char *first, const char *second)
{
    struct stat one;
    struct stat other;

    return stat(first, &one) == 0 && stat(second, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

const char *dump_naming_run(const void *context, struct profile *profile,
                            struct code_mapping *mapping)
{
    const char *dump_path = context;
    const char *path = profile_text(profile, mapping->path);
    char *copy = debug_search_beside(dump_path, basename(path));

    const char *reason = try_file(path, dump_path, false, profile, mapping);
    if (reason && !is_same_file(path, copy)) {
        const char *second = try_file(copy, dump_path, true, profile, mapping);
        if (second != ABSENT)
            reason = second == OTHER_BUILD ? "has another build in the dump's folder" : second;
    }
    free(copy);
    return reason;
}
