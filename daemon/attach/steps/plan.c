#include "daemon/attach/steps/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "common/ring.h"
#include "daemon/attach/access.h"
#include "daemon/attach/filters.h"
#include "daemon/attach/gates/gates.h"
#include "daemon/attach/namespace_socket.h"
#include "daemon/attach/python.h"
#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"

// Another command, or a thread in the stub, may be just about done.
enum { ATTEMPTS = 400, PAUSE_MICROSECONDS = 5000 };

#define RING_PREFIX "/memfd:heaptap-ring["

static int lock_process(int memory, struct error *error)
{
    for (int attempt = 0; flock(memory, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK; attempt++) {
        if (attempt == ATTEMPTS)
            return error_set(
                error, EBUSY,
                "another heaptap is waiting for it to allocate; end that session first");
        usleep(PAUSE_MICROSECONDS);
    }
    return 0;
}

// A process that was attached has no presence file to say so, but its ring has the session's name.
static int check_idle(const struct image *image, struct error *error)
{
    array_for_each (mapping, &image->mappings) {
        uint32_t is_over = true;
        char *rest;
        if (mapping->offset || strncmp(mapping->name, RING_PREFIX, strlen(RING_PREFIX)) != 0)
            continue;

        pid_t daemon = (pid_t)strtol(mapping->name + strlen(RING_PREFIX), &rest, 10);
        uint64_t start = strtoull(rest + (*rest == ','), &rest, 10);
        rest += *rest == ',';
        int length = (int)strcspn(rest, "]");
        image_read(image, mapping->start + offsetof(struct ring_status, is_over), &is_over,
                   sizeof is_over);
        if (is_over || daemon == image->pid || !process_is_alive(daemon, start))
            continue;
        if (length == 0)
            return error_set(error, EBUSY,
                             "'heaptap record' (pid %d) is profiling it; wait for that to end",
                             daemon);
        return error_set(error, EBUSY,
                         "it is already in session %.*s of the daemon with pid %d; end that with "
                         "'heaptap stop %.*s'",
                         length, rest, daemon, length, rest);
    }
    return 0;
}

static uint64_t note_of(const struct image *image, const struct image_module *module, uint32_t type)
{
    return image_find_note(image->memory, module->bias, module->segments.items,
                           module->segments.count, type);
}

// An allocator that also needs to know of every thread's end is a sanitizer's.
static int check_sanitizer(const struct image *image, struct error *error)
{
    array_for_each (module, &image->modules)
        if (strstr(module->first_mapping->name, "/vgpreload_") ||
            (module != image->glibc && module->is_permanent &&
             image_address(image, module, "malloc") &&
             (image_address(image, module, "pthread_join") ||
              image_address(image, module, "__sanitizer_get_allocated_size"))))
            return error_set(error, ENOTSUP,
                             "a sanitizer has taken the place of its malloc, or valgrind has; "
                             "profile it without");
    return 0;
}

// A core's note leads to its size, and then to whether it is the primary.
static int check_core(const struct image *image, struct error *error)
{
    array_for_each (module, &image->modules) {
        uint64_t note = note_of(image, module, NOTE_CORE);
        int32_t distance;
        struct {
            uint32_t size;
            uint8_t is_primary;
        } core;
        if (note && image_read(image, note, &distance, sizeof distance) &&
            image_read(image, note + (uint64_t)distance, &core, sizeof core) && core.is_primary &&
            core.size < ATTACHABLE_CORE_SIZE)
            return error_set(error, ENOTSUP,
                             "its libheaptap is from an earlier release; restart it with the one "
                             "that came with this heaptap");
    }
    return 0;
}

static bool read_note(int fd, uint64_t address, struct stub_config *config, uint64_t *words)
{
    struct attach_note note = {0};

    if (!address || pread(fd, &note, sizeof note, (off_t)address) != sizeof note)
        return false;
    config->entry = address + offsetof(struct attach_note, to_entry) + (uint64_t)note.to_entry;
    *words = address + offsetof(struct attach_note, to_words) + (uint64_t)note.to_words;
    return note.version == ATTACH_VERSION;
}

static int find_entry_in_file(const char *path, struct stub_config *config, struct error *error)
{
    enum { MOST_SEGMENTS = 32 };
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[MOST_SEGMENTS];
    } start;

    bool is_found =
        read(fd, &start, sizeof start) == sizeof start && start.header.e_phnum <= MOST_SEGMENTS &&
        read_note(fd, image_find_note(fd, 0, start.segments, start.header.e_phnum, NOTE_ATTACH),
                  config, &(uint64_t){0});
    descriptor_close(fd);
    return is_found ? 0
                    : error_set(error, ENOENT,
                                "libheaptap-malloc.so is missing, or is another heaptap's; install "
                                "heaptap with its malloc shim");
}

static const struct image_module *find_shim(const struct image *image)
{
    array_for_each (module, &image->modules)
        if (note_of(image, module, NOTE_ATTACH))
            return module;
    return NULL;
}

static void list_earlier_gates(struct attach_plan *plan, const struct image *image)
{
    struct stub_config earlier;

    if (stub_read_earlier(image, &plan->slack, &earlier))
        for (int i = 0; i < MOST_GATES && earlier.gates[i].address; i++)
            array_push(&plan->leftovers)->change = earlier.gates[i];
}

static int choose_python(struct attach_plan *plan, const struct image *image,
                         const struct attach_wishes *wishes, struct error *error)
{
    int result = wishes->python_folder
                     ? python_find_module(image, wishes->python_folder, &plan->python, error)
                     : 0;
    return result == -ENOENT && !plan->is_named ? 0 : result;
}

static int choose_hooks(struct attach_plan *plan, const struct image *image,
                        const struct image_module *shim, const struct attach_wishes *wishes,
                        struct error *error)
{
    struct found_hooks found = {&plan->request.hooks};
    int result =
        hook_search(image, shim, &plan->leftovers, &wishes->hooks, plan->is_named, &found, error);

    plan->missed = found.missed;
    plan->request.allocator = found.allocator;
    return result < 0 ? result : choose_python(plan, image, wishes, error);
}

static int plan_in_image(struct attach_plan *plan, const struct image *image,
                         const struct attach_wishes *wishes, struct error *error)
{
    const struct image_module *shim = find_shim(image);
    struct stub_config loaded = {0};
    uint64_t words = 0;

    if (check_idle(image, error) < 0)
        return -EBUSY;
    if (check_sanitizer(image, error) < 0 || check_core(image, error) < 0)
        return -ENOTSUP;
    if (shim && !read_note(plan->memory, note_of(image, shim, NOTE_ATTACH), &loaded, &words))
        return error_set(
            error, ENOTSUP,
            "it has loaded another release's malloc shim; use that heaptap, or restart it");

    plan->has_shim = shim;
    slack_find(image, &plan->slack);
    patches_add_hooks(&plan->leftovers, image, words);
    list_earlier_gates(plan, image);
    int result = choose_hooks(plan, image, shim, wishes, error);
    if (result < 0 || (plan->is_listed && !plan->request.hooks.count && !plan->python))
        return result;

    result = stub_plan(&plan->stub, image, &plan->slack, error);
    if (result == 0)
        result = gates_plan(&plan->stub, image, &plan->leftovers, &plan->request.hooks,
                            &plan->slack, error);
    plan->stub.config.is_loaded = shim;
    plan->stub.config.entry = loaded.entry;
    if (result == 0 && !shim)
        result = find_entry_in_file(wishes->shim, &plan->stub.config, error);
    return result < 0 ? result : 1;
}

int plan_make(struct attach_plan *plan, const struct attach_wishes *wishes, struct error *error)
{
    pid_t pid = plan->process.pid;
    struct image image = {0};

    plan->memory = -1;
#ifndef __x86_64__
    return error_set(error, ENOTSUP,
                     "attaching needs an x86-64 processor; start it with 'heaptap exec'");
#endif
    plan->memory = access_open_memory(pid, error);
    int result = plan->memory < 0 ? plan->memory : lock_process(plan->memory, error);
    if (result == 0)
        result = image_open(&image, pid, plan->memory, error);
    if (result == 0)
        result = plan_in_image(plan, &image, wishes, error);
    image_free(&image);
    if (result <= 0)
        return result;

    // This comes last, since it may stop a thread.
    plan->executable = process_executable(pid);
    plan->network = namespace_socket_identity(pid);
    plan->stub.config.caught_signals = process_caught_signals(pid);
    result = filters_check(pid, wishes->is_forced, &plan->request.forbidden_calls, error);
    return result < 0 ? result : 1;
}

void plan_free(struct attach_plan *plan)
{
    descriptor_close(descriptor_take(&plan->memory));
    free(plan->python);
    plan->python = NULL;
    array_free(&plan->slack);
    array_free(&plan->leftovers);
}

// A command that was killed may have left the stub armed.
static int wait_for_stub(const struct attach_plan *plan, struct error *error)
{
    struct stub_state state = {0};

    stub_set_armed(&plan->stub, plan->memory, false);
    for (int attempt = 0;
         stub_read_state(&plan->stub, plan->memory, &state) && state.busy & BUSY_IN_STUB;
         attempt++) {
        if (attempt == ATTEMPTS)
            return error_set(error, EBUSY,
                             "it is stopped in the middle of loading heaptap; let it "
                             "run, or restart it");
        usleep(PAUSE_MICROSECONDS);
    }
    return 0;
}

// The process is sound after each write, since this may be killed after any.
int plan_carry_out(struct attach_plan *plan, const char *socket, struct error *error)
{
    struct stub_config *config = &plan->stub.config;

    config->socket.sun_family = AF_UNIX;
    snprintf(config->socket.sun_path + 1, sizeof config->socket.sun_path - 1, "%s", socket + 1);
    bool is_written = slack_write(&plan->slack, plan->memory);
    if (is_written && wait_for_stub(plan, error) < 0)
        return -EBUSY;

    for (size_t i = plan->leftovers.count; is_written && i-- > 0;)
        if (!plan->leftovers.items[i].is_padding)
            patches_apply(plan->memory, &plan->leftovers.items[i].change, true);
    if (is_written &&
        pwrite(plan->memory, config, sizeof *config, (off_t)plan->stub.config_address) ==
            sizeof *config &&
        gates_install(config, plan->memory) && stub_set_armed(&plan->stub, plan->memory, true))
        return 0;

    gates_remove(config, plan->memory);
    return error_set(error, EIO, "it has ended, or its code has changed or cannot be written to");
}

static bool visit_hooks(const struct image *image, bool takes_them_out)
{
    const struct image_module *shim = find_shim(image);
    patch_list patches = {0};
    bool has_any = false;
    uint64_t words;

    if (shim && read_note(image->memory, note_of(image, shim, NOTE_ATTACH),
                          &(struct stub_config){0}, &words))
        patches_add_hooks(&patches, image, words);
    for (size_t i = patches.count; i-- > 0;) {
        const struct code_word *change = &patches.items[i].change;
        uint64_t word;
        if (patches.items[i].is_padding ||
            !image_read(image, change->address, &word, sizeof word) ||
            !code_word_apply(change, true, &word))
            continue;
        has_any = true;
        if (takes_them_out)
            patches_apply(image->memory, change, true);
    }
    array_free(&patches);
    return has_any;
}

bool plan_has_hooks_left(pid_t pid, bool takes_them_out)
{
    int memory = process_open(pid, "mem", O_RDWR);
    struct image image = {0};
    struct error unused;

    // Another command may have attached since.
    bool has_any = memory >= 0 && flock(memory, LOCK_EX | LOCK_NB) == 0 &&
                   image_open(&image, pid, memory, &unused) == 0 &&
                   check_idle(&image, &unused) == 0 && visit_hooks(&image, takes_them_out);
    image_free(&image);
    descriptor_close(memory);
    return has_any;
}
