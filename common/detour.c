#include "common/detour.h"

#include <string.h>

enum {
    LINE = 64,
    WORD = sizeof(uint64_t),
    LONG_BRANCH = 0x80, // plus the condition, after 0x0f
    NO_OVERFLOW = 1,
    SHORT_JUMP = 0xeb,
    SHORT_JUMP_SIZE = 2,
    LONGEST_PROLOGUE = 64,
    REACH = LONGEST_PROLOGUE + SHORT_JUMP_SIZE + INT8_MAX + JUMP_SIZE, // of the short jump
};

// What a pass over the whole function has found out about each of its first bytes.
enum { IS_TARGET = 1, IS_DEAD_PADDING = 2 };

struct planner {
    const struct function_code *function;
    size_t entry; // past an endbr64, which stays
    uint8_t marks[REACH];
    uint64_t searched_block;
};

static bool decode(const struct function_code *function, size_t offset, struct instruction *found)
{
    return offset < function->readable &&
           instruction_decode(function->bytes + offset, function->readable - offset, found);
}

static size_t find_entry(const struct function_code *function)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    bool has_mark =
        function->size > sizeof endbr64 && memcmp(function->bytes, endbr64, sizeof endbr64) == 0;

    return has_mark ? sizeof endbr64 : 0;
}

// Looks for long jumps back into the function, around a place that it jumps to. Nothing says where
// instructions start there, so it tries every byte. A jump to the entry is some function's last
// call.
static void search_elsewhere(struct planner *planner, uint64_t place)
{
    enum { BLOCK = 1024 };
    const struct function_code *function = planner->function;
    uint64_t last = 0; // eight bytes, the latest highest
    uint8_t bytes[BLOCK];

    if (!function->read_elsewhere || place / BLOCK == planner->searched_block)
        return;
    planner->searched_block = place / BLOCK;

    for (uint64_t block = place / BLOCK - 1; block <= place / BLOCK + 2; block++) {
        if (!function->read_elsewhere(function->context, block * BLOCK, bytes, BLOCK))
            continue;
        for (size_t i = 0; i < BLOCK; i++) {
            last = last >> 8 | (uint64_t)bytes[i] << 56;
            uint64_t target =
                block * BLOCK + i + 1 + (uint64_t)((int64_t)last >> 32) - function->address;
            if (target > 0 && target < REACH &&
                ((last >> 24 & 0xff) == JUMP || (last >> 16 & 0xf0ff) == (LONG_BRANCH << 8 | 0x0f)))
                planner->marks[target] |= IS_TARGET;
        }
    }
}

static void mark_target(struct planner *planner, enum flow flow, uint64_t target)
{
    if (target < REACH && (flow != FLOW_CALL || target > 0))
        planner->marks[target] |= IS_TARGET;
    if (target >= planner->function->size && flow != FLOW_CALL)
        search_elsewhere(planner, planner->function->address + target);
}

// Nops that align nothing may be code: an empty case of a switch, or the next function's start.
static void mark_padding(struct planner *planner, size_t start, size_t end)
{
    for (size_t i = start; (planner->function->address + end) % 8 == 0 && i < end && i < REACH; i++)
        planner->marks[i] |= IS_DEAD_PADDING;
}

static bool sweep(struct planner *planner)
{
    const struct function_code *function = planner->function;
    struct instruction next;
    size_t dead_from = SIZE_MAX;

    for (size_t at = 0;; at += next.length) {
        bool is_decoded = decode(function, at, &next);
        bool is_padding = is_decoded && instruction_is_padding(&next);
        bool is_over = at >= function->size && (!is_padding || (function->address + at) % 16 == 0);
        if (is_over || !is_padding) {
            mark_padding(planner, dead_from, at);
            dead_from = SIZE_MAX;
        }
        if (is_over || !is_decoded)
            return is_over && function->size > 0;

        enum flow flow = instruction_flow(&next);
        if (flow_has_target(flow))
            mark_target(planner, flow, at + next.length + (uint64_t)next.immediate);
        if (flow == FLOW_JUMP || flow == FLOW_END)
            dead_from = at + next.length;
    }
}

// Whether a branch lands before `end`. Even a loop to the very entry would look like a new call.
static bool is_entered(const struct planner *planner, size_t end)
{
    for (size_t i = 0; i < end; i++)
        if (planner->marks[i] & IS_TARGET)
            return true;
    return false;
}

// The offset of a word that holds these bytes and lies in one cache line, or -1.
static long find_word(const struct function_code *function, size_t offset, size_t size)
{
    for (long start = (long)offset; start >= 0 && start + WORD >= (long)(offset + size); start--)
        if ((function->address + (uint64_t)start) % LINE <= LINE - WORD &&
            (size_t)start + WORD <= function->readable)
            return start;
    return -1;
}

// A call is moved as a push and a jump, so that the callee returns into the function itself.
static bool can_move(const struct instruction *instruction, bool is_last)
{
    switch (instruction_flow(instruction)) {
    case FLOW_LOOP:
        return false;
    case FLOW_CALL:
        return is_last;
    case FLOW_INDIRECT_CALL:
        return is_last && instruction->reg == 2 && instruction->base != RSP;
    default:
        return true;
    }
}

static bool plan_at_entry(const struct planner *planner, struct detour *detour)
{
    const struct function_code *function = planner->function;
    size_t end = planner->entry;
    unsigned count = 0;

    for (struct instruction next; end < planner->entry + JUMP_SIZE; end += next.length, count++)
        if (!decode(function, end, &next) ||
            (end >= function->size && !(planner->marks[end] & IS_DEAD_PADDING)) ||
            !can_move(&next, end + next.length >= planner->entry + JUMP_SIZE))
            return false;

    *detour = (struct detour){
        .site = (uint16_t)planner->entry, .end = (uint16_t)end, .needs_solitude = count > 1};
    return !is_entered(planner, end) && find_word(function, planner->entry, JUMP_SIZE) >= 0;
}

// A long branch may have just its first byte in one cache line. If it follows a test, which clears
// the overflow flag, a change to the rest makes it as good as a jump.
static bool can_keep_first_byte(const struct function_code *function, size_t offset,
                                const struct instruction *before, const struct instruction *branch)
{
    return before->map == MAP_PLAIN && (before->opcode & ~1) == 0x84 &&
           instruction_flow(branch) == FLOW_BRANCH && function->bytes[offset] == 0x0f &&
           find_word(function, offset + 1, JUMP_SIZE) >= 0;
}

// Finds the first instruction with room for a jump of `size` bytes.
static bool plan_in_prologue(const struct planner *planner, size_t size, struct detour *detour)
{
    const struct function_code *function = planner->function;
    struct prologue prologue = {.needed = function->kept};
    struct instruction before = {0};
    struct instruction next;

    for (size_t at = planner->entry;
         at < function->size && decode(function, at, &next) && at + next.length <= LONGEST_PROLOGUE;
         at += next.length, before = next) {
        bool fits = next.length >= size && find_word(function, at, size) >= 0;
        if (fits ? can_move(&next, true)
                 : size == JUMP_SIZE && can_keep_first_byte(function, at, &before, &next)) {
            *detour = (struct detour){prologue, (uint16_t)at, (uint16_t)(at + next.length),
                                      .keeps_first_byte = !fits};
            return !is_entered(planner, detour->end);
        }
        if (!prologue_step(&prologue, &next))
            break;
    }
    return false;
}

static bool plan_padding(const struct planner *planner, struct detour *detour)
{
    size_t length = 0;
    bool is_reached = false; // a branch lands earlier in this padding

    for (size_t i = detour->end; i < detour->site + SHORT_JUMP_SIZE + INT8_MAX + (size_t)JUMP_SIZE;
         i++) {
        bool is_padding = planner->marks[i] & IS_DEAD_PADDING;
        is_reached = is_padding && (is_reached || planner->marks[i] & IS_TARGET);
        length = is_padding && !is_reached ? length + 1 : 0;

        size_t start = i + 1 - JUMP_SIZE;
        if (length >= JUMP_SIZE && find_word(planner->function, start, JUMP_SIZE) >= 0) {
            detour->padding = (uint16_t)start;
            return true;
        }
    }
    return false;
}

enum detour_result detour_plan(const struct function_code *function, unsigned freedom,
                               struct detour *detour)
{
    struct planner planner = {function, find_entry(function)};

    if (!sweep(&planner))
        return DETOUR_UNREADABLE;
    if ((freedom & DETOUR_ALONE && plan_at_entry(&planner, detour)) ||
        plan_in_prologue(&planner, JUMP_SIZE, detour) ||
        (freedom & DETOUR_THROUGH_PADDING && plan_in_prologue(&planner, SHORT_JUMP_SIZE, detour) &&
         plan_padding(&planner, detour)))
        return DETOUR_POSSIBLE;
    return DETOUR_IMMOVABLE;
}

static bool write_distance(uint8_t *field, uint64_t from, uint64_t to)
{
    int32_t distance = (int32_t)(to - from);

    memcpy(field, &distance, sizeof distance);
    return from + (uint64_t)(int64_t)distance == to;
}

bool detour_write_jump(uint8_t opcode, uint64_t address, uint64_t target, uint8_t *code)
{
    code[0] = opcode;
    return write_distance(code + 1, address + JUMP_SIZE, target);
}

struct writer {
    uint8_t *code;
    uint64_t address;
    size_t size;
    bool is_too_far;
};

static void write_bytes(struct writer *writer, const void *bytes, size_t size)
{
    memcpy(writer->code + writer->size, bytes, size);
    writer->size += size;
}

static void write_jump(struct writer *writer, uint8_t opcode, uint64_t target)
{
    writer->is_too_far |= !detour_write_jump(opcode, writer->address + writer->size, target,
                                             writer->code + writer->size);
    writer->size += JUMP_SIZE;
}

// It changes no register or flag.
static void write_push(struct writer *writer, uint64_t value)
{
    write_bytes(writer, "\x68", 1); // push $low
    write_bytes(writer, &(uint32_t){(uint32_t)value}, 4);
    write_bytes(writer, "\xc7\x44\x24\x04", 4); // movl $high, 4(%rsp)
    write_bytes(writer, &(uint32_t){(uint32_t)(value >> 32)}, 4);
}

// `end` is the address that follows the original.
static void move(struct writer *writer, const uint8_t *bytes, const struct instruction *instruction,
                 uint64_t end)
{
    enum { CALL_TO_JUMP = (2 << 3) ^ (4 << 3) };
    enum flow flow = instruction_flow(instruction);

    if (flow == FLOW_CALL || flow == FLOW_INDIRECT_CALL)
        write_push(writer, end);
    if (flow == FLOW_BRANCH)
        write_bytes(writer, "\x0f", 1);
    if (flow_has_target(flow)) {
        write_jump(writer, flow == FLOW_BRANCH ? LONG_BRANCH | (instruction->opcode & 15) : JUMP,
                   end + (uint64_t)instruction->immediate);
        return;
    }

    uint8_t *moved = writer->code + writer->size;
    write_bytes(writer, bytes, instruction->length);
    if (flow == FLOW_INDIRECT_CALL)
        moved[instruction->modrm_at] ^= CALL_TO_JUMP;
    if (instruction->relative_at)
        writer->is_too_far |=
            !write_distance(moved + instruction->relative_at, writer->address + writer->size,
                            end + (uint64_t)(int64_t)instruction->displacement);
}

// An early branch is seldom taken, so it is turned round to serve as the jump back.
static void end_with_branch(struct writer *writer, const struct instruction *branch, uint64_t end)
{
    write_bytes(writer, "\x0f", 1);
    write_jump(writer, LONG_BRANCH | ((branch->opcode & 15) ^ 1), end);
    write_jump(writer, JUMP, end + (uint64_t)branch->immediate);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the writer writes to it
size_t detour_write_copy(const struct function_code *function, const struct detour *detour,
                         uint64_t address, uint8_t *code)
{
    struct writer writer = {code, address};
    struct instruction next;

    for (size_t at = find_entry(function); decode(function, at, &next); at += next.length) {
        uint64_t end = function->address + at + next.length;
        bool is_last = at + next.length >= detour->end;
        if (is_last && instruction_flow(&next) == FLOW_BRANCH) {
            end_with_branch(&writer, &next, end);
            break;
        }

        move(&writer, function->bytes + at, &next, end);
        if (is_last) {
            write_jump(&writer, JUMP, end);
            break;
        }
    }
    return writer.is_too_far ? 0 : writer.size;
}

bool code_word_apply(const struct code_word *change, bool is_undone, uint64_t *word)
{
    uint64_t difference = change->original ^ change->patched;
    uint64_t mask = 0;

    for (uint64_t byte = UINT8_MAX; byte; byte <<= 8)
        mask |= difference & byte ? byte : 0;
    if ((*word ^ (is_undone ? change->patched : change->original)) & mask)
        return false;
    *word ^= difference;
    return true;
}

static struct code_word change(const struct function_code *function, size_t offset,
                               const uint8_t *code, size_t size)
{
    size_t start = (size_t)find_word(function, offset, size);
    struct code_word word = {function->address + start};

    memcpy(&word.original, function->bytes + start, WORD);
    word.patched = word.original;
    memcpy((uint8_t *)&word.patched + (offset - start), code, size);
    return word;
}

static bool change_to_jump(const struct function_code *function, size_t offset, uint8_t opcode,
                           uint64_t target, struct code_word *word)
{
    uint8_t jump[JUMP_SIZE];
    bool reaches = detour_write_jump(opcode, function->address + offset, target, jump);

    *word = change(function, offset, jump, sizeof jump);
    return reaches;
}

bool detour_site_word(const struct function_code *function, const struct detour *detour,
                      uint64_t trampoline, struct code_word *word)
{
    uint8_t jump[] = {SHORT_JUMP, (uint8_t)(detour->padding - detour->site - SHORT_JUMP_SIZE)};

    if (detour->keeps_first_byte)
        return change_to_jump(function, detour->site + 1U, LONG_BRANCH | NO_OVERFLOW, trampoline,
                              word);
    if (!detour->padding)
        return change_to_jump(function, detour->site, JUMP, trampoline, word);
    *word = change(function, detour->site, jump, sizeof jump);
    return true;
}

bool detour_padding_word(const struct function_code *function, const struct detour *detour,
                         uint64_t trampoline, struct code_word *word)
{
    return change_to_jump(function, detour->padding, JUMP, trampoline, word);
}

uint64_t detour_follow_jump(const struct function_code *function)
{
    size_t entry = find_entry(function);
    struct instruction first;

    if (!decode(function, entry, &first) || instruction_flow(&first) != FLOW_JUMP)
        return 0;
    return function->address + entry + first.length + (uint64_t)first.immediate;
}
