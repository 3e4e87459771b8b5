// Runs small functions as they are and then through a detour. Both runs must leave the same
// registers and the same stack, and the hook must have seen one plain call.
#include "common/detour.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "test/unit/unit.h"

struct machine {
    uint64_t registers[REGISTERS];
    uint64_t flags;
};

enum { STACK_SIZE = 8192, ARGUMENTS_SIZE = 256, UNWRITTEN = 0xa5 };

// Shared with the assembly below.
struct machine given, hooked, returned;
uint8_t own_stack[STACK_SIZE] __attribute__((aligned(16)));
uint8_t *const own_stack_top = own_stack + STACK_SIZE - ARGUMENTS_SIZE;
uint64_t usual_stack, hook_calls;
const void *function_address, *copy_address;
void call_function(void);
void hook(void);

// The hook wipes what lies below the stack pointer, and changes the flags, as any function may.
__asm__(".macro each_register step, machine\n"
        ".set offset, 0\n"
        ".irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15\n"
        "    \\step %\\name, \\machine\n"
        "    .set offset, offset + 8\n"
        ".endr\n"
        ".endm\n"
        ".macro save name, machine; mov \\name, \\machine + offset(%rip); .endm\n"
        ".macro load name, machine; mov \\machine + offset(%rip), \\name; .endm\n"
        ".pushsection .text\n"
        "call_function:\n"
        "    push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, usual_stack(%rip)\n"
        "    each_register load, given\n"
        "    call *function_address(%rip)\n"
        "    each_register save, returned\n"
        "    mov usual_stack(%rip), %rsp\n"
        "    pushf; popq returned + 128(%rip)\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n"
        "hook:\n"
        "    each_register save, hooked\n"
        "    lea own_stack(%rip), %rdi; mov %rsp, %rcx; sub %rdi, %rcx; mov $0xa5, %al; rep stosb\n"
        "    incq hook_calls(%rip)\n"
        "    each_register load, hooked\n"
        "    jmp *copy_address(%rip)\n"
        ".popsection");

struct code {
    const uint8_t *start, *end, *readable_end;
};

// The second text follows the function, and is no part of it.
#define CODE_THEN(function, rest)                                                      \
    ({                                                                                 \
        struct code code;                                                              \
        __asm__(".pushsection .rodata; 7: " function "; 8: " rest "; 9: .popsection"); \
        __asm__ volatile("lea 7b(%%rip), %0; lea 8b(%%rip), %1; lea 9b(%%rip), %2"     \
                         : "=r"(code.start), "=r"(code.end), "=r"(code.readable_end)); \
        code;                                                                          \
    })
#define CODE(function) CODE_THEN(function, "")

// An instruction of five bytes that reads rdi and rsi, and one that sets all the flags.
#define LONG "lea 1(%rdi,%rsi), %r11;"
#define FLAGS "cmp %esp, %esp;"

enum { PAGE = 4096, LINE = 64, FUNCTION_AT = PAGE, TRAMPOLINE_AT = 6 * PAGE, COPY_AT = 7 * PAGE };
enum { ARENA_SIZE = 8 * PAGE, RETURN = 0xc3, ALL_FREEDOMS = DETOUR_ALONE | DETOUR_THROUGH_PADDING };

static uint8_t *arena;

static bool read_arena(const void *context, uint64_t address, uint8_t *bytes, size_t size)
{
    ck_assert_uint_eq(address / PAGE, (address + size - 1) / PAGE);
    if (address - (uintptr_t)context >= TRAMPOLINE_AT)
        return false;
    memcpy(bytes, (const void *)address, size);
    return true;
}

// Puts it so far into a cache line. The hook reads two arguments.
static struct function_code place(struct code code, size_t offset)
{
    if (!arena)
        arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    uint8_t *start = arena + FUNCTION_AT + offset;
    size_t size = (size_t)(code.end - code.start);
    memset(arena, RETURN, ARENA_SIZE);
    memcpy(start, code.start, (size_t)(code.readable_end - code.start));
    return (struct function_code){(uintptr_t)start,    start,      size, size + DETOUR_MARGIN,
                                  1 << RDI | 1 << RSI, read_arena, arena};
}

static void change(const struct code_word *word, bool is_undone)
{
    uint64_t value;

    ck_assert_uint_le(word->address % LINE, LINE - sizeof value);
    memcpy(&value, (void *)word->address, sizeof value);
    ck_assert(code_word_apply(word, is_undone, &value));
    memcpy((void *)word->address, &value, sizeof value);
}

static struct code_word divert(const struct function_code *function, const struct detour *detour)
{
    uint8_t *trampoline = arena + TRAMPOLINE_AT;
    size_t size = prologue_write_undo(&detour->undone, trampoline);
    struct code_word site;
    struct code_word padding;

    ck_assert_uint_le(size, MOST_UNDO_BYTES);
    memcpy(trampoline + size, (uint8_t[]){0xff, 0x25, 0, 0, 0, 0}, 6); // jmp *0(%rip)
    memcpy(trampoline + size + 6, &(uintptr_t){(uintptr_t)hook}, sizeof(uintptr_t));

    copy_address = arena + COPY_AT;
    size = detour_write_copy(function, detour, (uintptr_t)copy_address, arena + COPY_AT);
    ck_assert(size > 0 && size <= MOST_COPY_BYTES);

    ck_assert(detour_site_word(function, detour, (uintptr_t)trampoline, &site));
    if (detour->padding) {
        ck_assert(detour_padding_word(function, detour, (uintptr_t)trampoline, &padding));
        change(&padding, false);
    }
    change(&site, false);
    return site;
}

struct outcome {
    struct machine machine;
    uint8_t stack[STACK_SIZE];
};

static void run(const struct function_code *function, uint64_t first, struct outcome *outcome)
{
    for (uint64_t number = 0; number < REGISTERS; number++)
        given.registers[number] = (number + 1) * 0x9e3779b97f4a7c15;
    given.registers[RDI] = first;
    given.registers[RSP] = (uintptr_t)own_stack_top;
    memset(own_stack, UNWRITTEN, sizeof own_stack);
    function_address = function->bytes;
    hook_calls = 0;

    call_function();
    outcome->machine = returned;
    memcpy(outcome->stack, own_stack, sizeof own_stack);
}

// Where the function reads only 32 bits of an argument, the hook is owed no more.
static void assert_plain_call(const struct function_code *function, const struct detour *detour)
{
    const register_set whole =
        detour->undone.needed_whole | ~detour->undone.written | 1 << RBX | 1 << RBP | 0xf << R12;

    ck_assert_uint_eq(hook_calls, 1);
    ck_assert_uint_eq(hooked.registers[RSP], given.registers[RSP] - 8);
    for (int number = 0; number < REGISTERS; number++) {
        uint64_t mask = whole >> number & 1            ? UINT64_MAX
                        : function->kept >> number & 1 ? UINT32_MAX
                                                       : 0;
        if (number != RSP)
            ck_assert_uint_eq(hooked.registers[number] & mask, given.registers[number] & mask);
    }
}

// The function must set the flags. It is called with 0, and with an address of its own.
static void assert_same(const struct function_code *function, const struct detour *detour)
{
    static struct outcome before[2];
    static struct outcome after;
    const uint64_t firsts[] = {0, (uintptr_t)&copy_address};

    for (int i = 0; i < 2; i++)
        run(function, firsts[i], &before[i]);
    struct code_word site = divert(function, detour);

    for (int i = 0; i < 4; i++) {
        if (i == 2)
            change(&site, true);
        run(function, firsts[i % 2], &after);
        if (i < 2)
            assert_plain_call(function, detour);
        else
            ck_assert_uint_eq(hook_calls, 0);
        ck_assert_mem_eq(&after.machine, &before[i % 2].machine, sizeof after.machine);
        ck_assert(memcmp(after.stack, before[i % 2].stack, STACK_SIZE) == 0);
    }
}

enum { REFUSED = -1, UNREADABLE = -2 };

// Returns where the jump goes in, having tried it.
static int site_at(size_t offset, unsigned freedom, struct code code)
{
    struct function_code function = place(code, offset);
    struct detour detour;
    enum detour_result result = detour_plan(&function, freedom, &detour);

    if (result != DETOUR_POSSIBLE)
        return result == DETOUR_IMMOVABLE ? REFUSED : UNREADABLE;
    assert_same(&function, &detour);
    return detour.site;
}

#define EXPECT_AT(offset, freedom, site, code) \
    ck_assert_int_eq(site_at(offset, freedom, code), site)
#define EXPECT(site, text) EXPECT_AT(0, 0, site, CODE(text))

START_TEST(pushes_and_the_frame_are_undone)
{
    EXPECT(0, LONG FLAGS "ret");
    EXPECT(3, "push %rbx; push %r12;" LONG "pop %r12; pop %rbx;" FLAGS "ret");
    EXPECT(8, "push %rbx; mov %rdi, %rbx; sub $24, %rsp;" LONG "add $24, %rsp; pop %rbx; ret");
    EXPECT(5, "push %rax; add $-128, %rsp;" LONG "add $136, %rsp; ret");
    EXPECT(REFUSED, "and $-32, %rsp;" LONG "ret");
    EXPECT(REFUSED, "add $8, %rsp;" LONG "ret");
    EXPECT(REFUSED, "pop %rax;" LONG "ret");
    EXPECT(REFUSED, "pushw %bx;" LONG "ret");
}
END_TEST

START_TEST(only_stores_to_the_frame_are_passed)
{
    EXPECT(11, "push %rbp; mov %rsp, %rbp; mov %rdi, -8(%rbp); mov %esi, -12(%rbp);" LONG FLAGS
               "leave; ret");
    EXPECT(REFUSED, "mov %rsi, (%rdi);" LONG "ret");
    EXPECT(REFUSED, "mov %rdi, (%rsp);" LONG "ret");
    EXPECT(REFUSED, "mov %rdi, -8(%rbp);" LONG "ret");
    EXPECT(REFUSED, "push %rbp; mov %rsp, %rbp; mov %rdi, 16(%rbp);" LONG "ret");
    EXPECT(REFUSED, "push %rbp; mov %rsp, %rbp; mov %rsi, %rbp; mov %rdi, -8(%rbp);" LONG "ret");
    EXPECT(REFUSED, "push %rbp; mov %rsp, %rbp; incl -8(%rbp);" LONG "ret");

    // These begin in the frame, and end in the return address or in the only copy of rbp.
    EXPECT(REFUSED, "push %rbp; mov %rsp, %rbp; mov %rdi, 4(%rbp);" LONG "ret");
    EXPECT(REFUSED, "push %rbp; mov %rsp, %rbp; mov %rdi, -4(%rbp);" LONG "ret");
}
END_TEST

START_TEST(a_value_that_is_needed_must_survive_somewhere)
{
    EXPECT(2, "xor %edx, %edx;" LONG "ret");
    EXPECT(5, "push %rdi; add $1, %rdi;" LONG "pop %rax; ret");
    EXPECT(9, "mov %rdi, %rax; mov %rsi, %rdi; mov %rax, %rsi;" LONG FLAGS "ret");
    EXPECT(4, "mov %esi, %eax; xor %esi, %esi;" LONG "ret");
    EXPECT(10, "push %rbp; mov %rsp, %rbp; mov %rsi, -8(%rbp); xor %esi, %esi;" LONG "leave; ret");
    EXPECT(REFUSED, "xor %esi, %esi;" LONG "ret");
    EXPECT(REFUSED, "add $1, %rdx;" LONG "ret");
    EXPECT(REFUSED, "mov %rdi, %rbx;" LONG "ret");
    EXPECT(REFUSED, "mov %rdi, %rax; xor %edi, %edi; xor %eax, %eax;" LONG "ret");
    EXPECT(REFUSED, "mov %esi, %eax; lea 1(%rsi), %rsi;" LONG "ret");
    EXPECT(REFUSED, "lea 1(%rdx), %rax; mul %rsi;" LONG "ret");
}
END_TEST

START_TEST(a_partial_write_needs_the_rest_of_its_register)
{
    EXPECT(4, "xor %eax, %eax; mov %cl, %ah;" LONG "ret");
    EXPECT(REFUSED, "mov %cl, %ah;" LONG "ret");
    EXPECT(REFUSED, "mov %di, %ax;" LONG "ret");
    EXPECT(REFUSED, "mov %ebx, %eax; mov %cl, %bh;" LONG "ret");
    EXPECT(REFUSED, "mov %edx, %eax; xor %dl, %dl;" LONG "ret");
}
END_TEST

START_TEST(flags_and_vector_registers_are_set_again)
{
    EXPECT(3, "test %rdi, %rdi;" LONG "sete %al; ret");
    EXPECT(4, "pxor %xmm0, %xmm0;" LONG FLAGS "movq %xmm0, %rax; ret");
    EXPECT(REFUSED, "pxor %xmm1, %xmm0;" LONG "ret");
    EXPECT(REFUSED, "movaps %xmm0, %xmm1;" LONG "ret");
    EXPECT_AT(LINE - 2, 0, REFUSED, CODE("rdsspq %rdi;" LONG "ret"));
}
END_TEST

START_TEST(endbr64_stays_at_the_entry)
{
    EXPECT(4, "endbr64;" LONG FLAGS "ret");
    EXPECT_AT(0, DETOUR_ALONE, 4,
              CODE("endbr64; push %rbx;" FLAGS "mov %rdi, %rax; pop %rbx; ret"));
}
END_TEST

START_TEST(a_loop_into_the_prologue_is_refused)
{
    EXPECT(0, LONG "mov $3, %ecx; 1: dec %ecx; jnz 1b; ret");
    EXPECT(REFUSED, "push %rbx; 1:" LONG "dec %edi; jnz 1b; pop %rbx; ret");
    EXPECT_AT(0, ALL_FREEDOMS, REFUSED, CODE("1:" LONG "dec %edi; jnz 1b; ret"));
    EXPECT_AT(0, ALL_FREEDOMS, REFUSED, CODE("endbr64; 1:" LONG "dec %edi; jnz 1b; ret"));
    EXPECT(0, "1:" LONG "test %esp, %esp; jnz 2f; call 1b; 2: ret");
}
END_TEST

START_TEST(so_is_a_loop_through_code_that_the_compiler_moved_away)
{
#define WITH_RARE_PATH(rare)                                                      \
    CODE_THEN("1: push %rbx; 2:" LONG "test %edi, %edi; jz 4f; 3: pop %rbx; ret", \
              ".skip 9000; 4:" rare)

    EXPECT_AT(0, 0, 1, WITH_RARE_PATH("jmp 3b"));
    EXPECT_AT(0, 0, 1, WITH_RARE_PATH("jmp 3b; jmp 1b"));
    EXPECT_AT(0, ALL_FREEDOMS, REFUSED, WITH_RARE_PATH("inc %edi; jmp 2b"));
    EXPECT_AT(0, ALL_FREEDOMS, REFUSED, WITH_RARE_PATH("inc %edi; .skip 1500, 0x90; jnz 2b"));
}
END_TEST

// Each callee returns its return address.
START_TEST(a_displaced_call_returns_into_the_function)
{
#define CALLEE "1: mov (%rsp), %rax;" FLAGS "ret;"

    EXPECT_AT(0, 0, 1, CODE_THEN("push %rbx; call 1f; pop %rbx; ret", CALLEE));
    EXPECT_AT(LINE - 3, DETOUR_THROUGH_PADDING, 7,
              CODE_THEN("lea 1f(%rip), %rax; call *%rax; ret", ".nops 9;" CALLEE));
    EXPECT(REFUSED, "call *128(%rsp); ret");
    EXPECT_AT(0, DETOUR_ALONE, REFUSED, CODE("call *%rdi; call *%rsi; ret; ret"));

    struct function_code function =
        place(CODE_THEN("call *2f(%rip); ret", "2: .quad 0;" CALLEE), 0);
    struct detour detour;
    memcpy((void *)(function.bytes + 7), &(uint64_t){function.address + 15}, 8);
    ck_assert_int_eq(detour_plan(&function, 0, &detour), DETOUR_POSSIBLE);
    assert_same(&function, &detour);
    ck_assert_uint_eq(returned.registers[RAX], function.address + 6);
}
END_TEST

START_TEST(displaced_branches_go_where_they_went)
{
    EXPECT(3, "test %rdi, %rdi; jz 1f; mov $1, %eax; ret; .skip 200, 0xc3; 1: mov $2, %eax; ret");
    EXPECT_AT(0, DETOUR_ALONE, 0, CODE("test %rdi, %rdi; jz 1f; mov $1, %eax; 1: ret"));
    EXPECT_AT(0, DETOUR_ALONE, 0, CODE("test %edi, %edi; jz 1f; mov $1, %eax; 1: ret"));
    EXPECT_AT(0, DETOUR_ALONE, 0, CODE(FLAGS "jmp 1f; ud2; 1: ret"));
    EXPECT_AT(0, DETOUR_ALONE, REFUSED, CODE("jrcxz 1f;" LONG "1: ret"));
    EXPECT(REFUSED, "test %rdi, %rdi; jz 1f;" LONG "1: ret");
}
END_TEST

START_TEST(an_operand_relative_to_rip_stays_the_same)
{
    EXPECT_AT(0, 0, 0, CODE_THEN("cmpb $7, 1f(%rip); ret", ".byte 1; 1: .byte 7, 9"));
    EXPECT_AT(0, 0, 0,
              CODE_THEN("imul $1000, 1f(%rip), %eax;" FLAGS "ret", ".long 1; 1: .long 7, 9"));
    EXPECT_AT(0, 0, 0,
              CODE_THEN("pinsrw $0, 1f(%rip), %xmm0; pextrw $0, %xmm0, %eax;" FLAGS "ret",
                        ".byte 1; 1: .long 7, 9, 11, 13"));
}
END_TEST

START_TEST(no_change_crosses_a_cache_line)
{
    for (size_t offset = 0; offset < LINE; offset++) {
        // The word must also begin within the function.
        int site = offset + 8 <= LINE - JUMP_SIZE || offset + 8 >= LINE ? 8 : 13;
        EXPECT_AT(offset, 0, site,
                  CODE("push %rbx; mov %rdi, %rbx; sub $8, %rsp;" LONG LONG "add $16, %rsp; ret"));
    }

    // Only the first byte of these branches is in the first line.
#define LONG_BRANCH "jz 1f; mov $1, %eax; ret; .skip 200, 0xc3; 1: ret"
    EXPECT_AT(LINE - 4, 0, 3, CODE("test %rdi, %rdi;" LONG_BRANCH));
    EXPECT_AT(LINE - 4, 0, REFUSED, CODE("cmp %rsi, %rdi;" LONG_BRANCH));
    EXPECT_AT(LINE - 5, 0, REFUSED, CODE("test %rdi, %rdi;" LONG_BRANCH));
}
END_TEST

START_TEST(a_short_jump_leads_to_padding_that_nothing_reaches)
{
#define SHORT "test %edi, %edi; jz 1f; inc %eax; 1: ret;" // of seven bytes
#define PADDED(site, code) EXPECT_AT(0, DETOUR_THROUGH_PADDING, site, code)

    PADDED(0, CODE_THEN(SHORT, ".nops 9"));
    PADDED(0, CODE_THEN(SHORT, ".skip 9, 0xcc"));
    PADDED(0, CODE(SHORT ".nops 9; ret"));
    PADDED(0, CODE(SHORT ".skip 122, 0xc3; .nops 7; ret"));
    PADDED(REFUSED, CODE(SHORT ".skip 123, 0xc3; .nops 6; ret"));
    PADDED(REFUSED, CODE_THEN(SHORT ".skip 5, 0xc3", ".nops 4; .nops 5"));
    PADDED(REFUSED, CODE("test %edi, %edi; jz 1f; inc %eax; 1: .nops 10; ret"));
    PADDED(REFUSED, CODE("test %edi, %edi; jz 1f; inc %eax; ret; 1: .nops 9; ret"));
    PADDED(REFUSED, CODE_THEN(SHORT, ".nops 5; push %rbp"));
    EXPECT_AT(0, 0, REFUSED, CODE_THEN(SHORT, ".nops 9"));
}
END_TEST

START_TEST(a_tiny_function_may_take_its_padding)
{
    // The short jump's word overlaps the long one's.
    PADDED(0, CODE_THEN("xor %eax, %eax; ret", ".nops 13"));
    EXPECT_AT(0, DETOUR_ALONE, 0, CODE_THEN("xor %eax, %eax; ret", ".nops 13"));
    EXPECT_AT(0, ALL_FREEDOMS, REFUSED, CODE_THEN("xor %eax, %eax; ret", "push %rbp"));
}
END_TEST

START_TEST(a_word_changes_only_if_it_is_as_expected)
{
    const struct code_word change = {.original = 0x1111111111112233, .patched = 0x11111111111144eb};
    uint64_t word = 0x9999999999992233;

    ck_assert(!code_word_apply(&change, true, &word));
    ck_assert(code_word_apply(&change, false, &word));
    ck_assert(!code_word_apply(&change, false, &word));
    ck_assert_uint_eq(word, 0x99999999999944eb);
}
END_TEST

START_TEST(nothing_reaches_past_two_gibibytes)
{
    const uint64_t far = 1ULL << 31;
    struct function_code function = place(CODE(LONG "ret"), 0);
    uint64_t end = function.address + JUMP_SIZE;
    uint8_t copy[MOST_COPY_BYTES];
    struct detour detour;
    struct code_word word;

    ck_assert_int_eq(detour_plan(&function, 0, &detour), DETOUR_POSSIBLE);
    ck_assert(detour_site_word(&function, &detour, end + far - 1, &word));
    ck_assert(!detour_site_word(&function, &detour, end + far, &word));
    ck_assert(detour_site_word(&function, &detour, end - far, &word));
    ck_assert(!detour_site_word(&function, &detour, end - far - 1, &word));
    ck_assert_uint_eq(detour_write_copy(&function, &detour, end + far, copy), 0);

    function = place(CODE("mov 0x7fff0000(%rip), %eax; ret"), 0);
    ck_assert_int_eq(detour_plan(&function, 0, &detour), DETOUR_POSSIBLE);
    ck_assert_uint_gt(detour_write_copy(&function, &detour, end + 0x20000, copy), 0);
    ck_assert_uint_eq(detour_write_copy(&function, &detour, end - 0x20000, copy), 0);
}
END_TEST

START_TEST(what_cannot_be_decoded_is_refused)
{
    EXPECT(UNREADABLE, "");
    EXPECT(UNREADABLE, LONG "ret; .byte 0x06");
}
END_TEST

START_TEST(a_function_that_only_jumps_is_followed)
{
    struct function_code function = place(CODE_THEN("endbr64; jmp 1f", ".skip 300; 1:"), 0);
    ck_assert_uint_eq(detour_follow_jump(&function), function.address + 309);

    function = place(CODE_THEN("xor %esi, %esi; jmp 1f", "1:"), 0);
    ck_assert_uint_eq(detour_follow_jump(&function), 0);
}
END_TEST

static bool one_in(int count)
{
    return random() % count == 0;
}

// Any opcode, with a register or a place near the frame as its operand.
static void write_random_instruction(uint8_t *code, const struct prologue *prologue)
{
    static const uint8_t common[] = {0x53, 0x55, 0x56, 0x57, 0x63, 0x89, 0x89, 0x8b};
    bool is_memory = one_in(3);

    for (size_t i = 0; i < LONGEST_INSTRUCTION; i++)
        code[i] = (uint8_t)random();
    if (one_in(8))
        *code++ = 0x66;
    if (!one_in(3))
        *code++ = (uint8_t)(0x40 | (random() & (is_memory ? 12 : 15)));
    if (one_in(6))
        *code++ = 0x0f;
    else if (one_in(10))
        *code = common[(size_t)random() % sizeof common];

    bool uses_rbp = prologue->frame_at && one_in(2);
    code[1] = is_memory ? (code[1] & 0x38) | (uses_rbp ? 0x45 : 0x44) : code[1] | 0xc0;
    if (is_memory) {
        code[2] = 0x24;
        code[uses_rbp ? 2 : 3] = (uint8_t)(random() % 12 * 4 - 32);
    }
}

// Appends the instruction if it can be undone, and cannot fault.
static void try_to_append(const uint8_t *code, uint8_t *function, struct detour *detour)
{
    struct prologue after = detour->undone;
    struct instruction next;

    if (instruction_decode(code, LONGEST_INSTRUCTION, &next) && !next.has_other_prefix &&
        (!next.is_memory || (next.index < 0 && abs(next.displacement) <= 32 &&
                             (next.base == RSP || (next.base == RBP && after.frame_at)))) &&
        prologue_step(&after, &next) && after.depth < STACK_SIZE / 2) {
        memcpy(function + detour->site, code, next.length);
        detour->site += next.length;
        detour->undone = after;
    }
}

START_TEST(whatever_is_accepted_can_be_undone)
{
    static const uint8_t start[][LONGEST_INSTRUCTION] = {{0x39, 0xe4}, {0x55}, {0x48, 0x89, 0xe5}};
    static const uint8_t ending[] = {0x48, 0x8d, 0xa4, 0x24}; // lea depth(%rsp), %rsp

    srandom(1);
    for (int round = 0; round < 3000; round++) {
        uint8_t bytes[2 * LINE];
        uint8_t next[2 * LONGEST_INSTRUCTION];
        struct detour detour = {.undone.needed = 1 << RDI | 1 << RSI};

        for (int i = 0; i < (round % 2 ? 3 : 1); i++)
            try_to_append(start[i], bytes, &detour);
        for (long size = random() % 40; detour.site < size;) {
            write_random_instruction(next, &detour.undone);
            try_to_append(next, bytes, &detour);
        }

        detour.end = detour.site + 8;
        memcpy(bytes + detour.site, ending, 4);
        memcpy(bytes + detour.site + 4, &detour.undone.depth, 4);
        struct function_code function =
            place((struct code){bytes, bytes + detour.end, bytes + detour.end}, 0);
        assert_same(&function, &detour);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, pushes_and_the_frame_are_undone);
    tcase_add_test(tests, only_stores_to_the_frame_are_passed);
    tcase_add_test(tests, a_value_that_is_needed_must_survive_somewhere);
    tcase_add_test(tests, a_partial_write_needs_the_rest_of_its_register);
    tcase_add_test(tests, flags_and_vector_registers_are_set_again);
    tcase_add_test(tests, endbr64_stays_at_the_entry);
    tcase_add_test(tests, a_loop_into_the_prologue_is_refused);
    tcase_add_test(tests, so_is_a_loop_through_code_that_the_compiler_moved_away);
    tcase_add_test(tests, a_displaced_call_returns_into_the_function);
    tcase_add_test(tests, displaced_branches_go_where_they_went);
    tcase_add_test(tests, an_operand_relative_to_rip_stays_the_same);
    tcase_add_test(tests, no_change_crosses_a_cache_line);
    tcase_add_test(tests, a_short_jump_leads_to_padding_that_nothing_reaches);
    tcase_add_test(tests, a_tiny_function_may_take_its_padding);
    tcase_add_test(tests, a_word_changes_only_if_it_is_as_expected);
    tcase_add_test(tests, nothing_reaches_past_two_gibibytes);
    tcase_add_test(tests, what_cannot_be_decoded_is_refused);
    tcase_add_test(tests, a_function_that_only_jumps_is_followed);
    tcase_add_test(tests, whatever_is_accepted_can_be_undone);
}
