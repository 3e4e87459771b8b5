#include "daemon/attach/gates/gates.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/survey.h"
#include "daemon/base/memory.h"

static const char *const ALLOCATOR_GATES[] = {"malloc", "free", "calloc", "realloc", "_Znwm"};

// For a program that allocates only through the C library.
static const char *const GLIBC_GATES[] = {"dlopen", "strdup", "fopen"};

enum gate_kind { GATE_ORDINARY, GATE_OUTSIDE_HANDLERS, GATE_DISARMING };

struct planner {
    struct stub *stub;
    const struct image *image;
    const patch_list *patches;
    slack_list *slack;
    uint64_t functions[MOST_GATES];
    size_t count;
};

struct gate {
    struct function_code function;
    struct detour detour;
    uint64_t stub;
    bool avoids_handlers;
};

// Returns its size, or 0 if it cannot be at that address.
static size_t write_trampoline(const struct gate *gate, uint64_t address, uint8_t *bytes)
{
    enum { PUSH_BYTE = 0x6a, JUMP_IF_ZERO = 0x84, CALL_SIZE = 6 };
    uint8_t jump[JUMP_SIZE];
    size_t size = prologue_write_undo(&gate->detour.undone, bytes);

    bytes[size++] = PUSH_BYTE;
    bytes[size++] = gate->avoids_handlers ? UINT8_MAX : 0;
    size_t call_at = size;
    size += CALL_SIZE;
    bytes[size++] = 0x0f;
    bool reaches =
        detour_write_jump(JUMP_IF_ZERO, address + size, gate->function.address, bytes + size) &&
        detour_write_jump(JUMP, gate->function.address + gate->detour.site, address, jump);
    size += JUMP_SIZE;

    size_t copy_size =
        detour_write_copy(&gate->function, &gate->detour, address + size, bytes + size);
    size += copy_size;
    bytes[call_at] = 0xff; // call *distance(%rip)
    detour_write_jump(0x15, call_at + 1, size, bytes + call_at + 1);
    memcpy(bytes + size, &gate->stub, sizeof gate->stub);
    return reaches && copy_size ? size + sizeof gate->stub : 0;
}

static bool write_for_slack(const void *gate, uint64_t address, uint8_t *bytes)
{
    return write_trampoline(gate, address, bytes);
}

static bool has_gate(const struct planner *planner, uint64_t function)
{
    for (size_t i = 0; i < planner->count; i++)
        if (planner->functions[i] == function)
            return true;
    return false;
}

// A function that cannot have one goes without.
static void add_gate(struct planner *planner, const struct hook_spec *spec, enum gate_kind kind)
{
    const struct image_module *module = image_module_at(planner->image, spec->address);
    struct gate gate = {.stub = kind == GATE_DISARMING ? planner->stub->disarming_code
                                                       : planner->stub->code,
                        .avoids_handlers = kind == GATE_OUTSIDE_HANDLERS};
    uint8_t draft[MOST_UNDO_BYTES + MOST_COPY_BYTES + 32];

    if (planner->count == MOST_GATES || !module || !module->is_permanent ||
        has_gate(planner, spec->address))
        return;
    gate.function = patches_read_function(planner->patches, planner->image, spec);
    if (gate.function.bytes && detour_plan(&gate.function, 0, &gate.detour) == DETOUR_POSSIBLE) {
        size_t size = write_trampoline(&gate, spec->address, draft);
        uint64_t address =
            size ? slack_place_code(planner->slack, size, write_for_slack, &gate) : 0;
        if (address) {
            detour_site_word(&gate.function, &gate.detour, address,
                             &planner->stub->config.gates[planner->count]);
            planner->functions[planner->count++] = spec->address;
        }
    }
    free((void *)gate.function.bytes);
}

// False if the module does not define it.
static bool add_named(struct planner *planner, const struct image_module *module, const char *name,
                      enum gate_kind kind)
{
    struct hook_spec spec = {.signature.size = 1};
    Elf64_Sym symbol;

    if (!image_find(planner->image, module, name, &symbol))
        return false;
    spec.address = symbol.st_value;
    spec.size = (uint32_t)symbol.st_size;
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
        add_gate(planner, &spec, kind);
    return true;
}

static bool add_unsafe(struct stub_config *config, uint64_t start, uint64_t end)
{
    for (int i = 0; i < UNSAFE_RANGES; i++) {
        if (!config->unsafe[i].size || config->unsafe[i].start == start) {
            config->unsafe[i].start = start;
            config->unsafe[i].size = end - start;
            return true;
        }
    }
    return false;
}

// An executable's own realloc may call its malloc with a lock held, or on behalf of the C library.
// What lies between its entry points is taken for the allocator, unless the linker has scattered
// them over the program.
static bool add_own_allocator(struct stub_config *config, const struct image *image)
{
    enum { LARGEST_ALLOCATOR = 64 << 10 };
    uint64_t start = UINT64_MAX;
    uint64_t end = 0;
    Elf64_Sym symbol;

    for (size_t row = 0; row < FAMILY_ENTRIES; row++) {
        if (image_find(image, image->modules.items, ENTRY_POINTS[row].name, &symbol)) {
            start = MIN(start, symbol.st_value);
            end = MAX(end, symbol.st_value + symbol.st_size);
        }
    }
    return start >= end || end - start > LARGEST_ALLOCATOR || add_unsafe(config, start, end);
}

// There is room for few gates, and a program may call only one of an allocator's many functions.
static bool is_much_used(const struct hook_spec *spec)
{
    return !spec->entry || strstr(ENTRY_POINTS[spec->entry - 1].name, "malloc");
}

// dlopen() calls malloc. So another allocator's function is a safe point only if malloc cannot be
// built on it, and if no signal's handler has called it from the middle of malloc.
static void add_other_allocators(struct planner *planner, const struct hook_list *hooks,
                                 bool are_much_used)
{
    const struct image *image = planner->image;

    for (const struct hook_spec *spec = hooks->specs; spec < hooks->specs + hooks->count; spec++) {
        const struct image_module *module = image_module_at(image, spec->address);
        if (spec->heap != MALLOC_HOOKS && spec->signature.size &&
            is_much_used(spec) == are_much_used && module &&
            !image_address(image, module, "malloc"))
            add_gate(planner, spec, GATE_OUTSIDE_HANDLERS);
    }
}

int gates_plan(struct stub *stub, const struct image *image, const patch_list *patches,
               const struct hook_list *hooks, slack_list *slack, struct error *error)
{
    struct planner planner = {stub, image, patches, slack};
    bool is_safe = add_unsafe(&stub->config, image->loader->start, image->loader->end) &&
                   add_own_allocator(&stub->config, image);

    array_for_each (module, &image->modules)
        if (module->is_permanent && module != image->modules.items &&
            image_address(image, module, "malloc"))
            is_safe &= add_unsafe(&stub->config, module->start, module->end);

    add_named(&planner, image->glibc, "prctl", GATE_DISARMING);
    size_t first_allocator_gate = planner.count;
    for (size_t i = 0; i < COUNT_OF(ALLOCATOR_GATES); i++)
        array_for_each (module, &image->modules)
            if (module->is_permanent && image_address(image, module, "malloc") &&
                add_named(&planner, module, ALLOCATOR_GATES[i], GATE_ORDINARY))
                break;

    // An allocator in the executable may call anything with its lock held, and its calls cannot be
    // told from the program's.
    bool has_own_malloc = image_address(image, image->modules.items, "malloc");
    if (!has_own_malloc) {
        add_other_allocators(&planner, hooks, true);
        add_other_allocators(&planner, hooks, false);
    }
    bool has_allocator_gates = planner.count > first_allocator_gate;
    for (size_t i = 0; !has_own_malloc && i < COUNT_OF(GLIBC_GATES); i++)
        add_named(&planner, image->glibc, GLIBC_GATES[i], GATE_ORDINARY);

    if (!is_safe)
        return error_set(
            error, ENOTSUP,
            "more than %d of its libraries define malloc; restart it with 'heaptap exec'",
            UNSAFE_RANGES - 1);
    if (!has_allocator_gates)
        return error_set(error, ENOTSUP,
                         "its allocator's functions start with code that cannot be moved, or their "
                         "module has no room beside them; restart it with 'heaptap record'");
    return 0;
}

bool gates_install(const struct stub_config *config, int memory)
{
    for (int i = 0; i < MOST_GATES && config->gates[i].address; i++)
        if (!patches_apply(memory, &config->gates[i], false))
            return false;
    return true;
}

void gates_remove(const struct stub_config *config, int memory)
{
    for (int i = 0; i < MOST_GATES && config->gates[i].address; i++)
        patches_apply(memory, &config->gates[i], true);
}
