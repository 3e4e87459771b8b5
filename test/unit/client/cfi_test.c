// Steps through one made-up function, whose unwind data each test assembles. The opcodes are those
// of DWARF 5, sections 7.7.1 and 7.24.
#include <string.h>
#include <sys/mman.h>

#include "client/cfi/cfi.h"
#include "client/loader/module.h"
#include "test/unit/model.h"

struct bytes {
    uint8_t items[48];
    size_t count;
};

#define BYTES(...)                                      \
    {                                                   \
        {__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}) \
    }
#define COUNT(array) (int)(sizeof(array) / sizeof *(array))

// The module is a page of headers and unwind data, a hole between segments, and zeros.
enum { PAGE = 4096, HOLE_END = 2 * PAGE, MODULE_SIZE = 64 << 20 };
enum { FUNCTION = 4 * PAGE, FUNCTION_SIZE = 1 << 20 };

// Register N starts as 100 + N, but for these. The word at a stack address is SAVED(address).
enum { BX = 3, STACK = 0x7000, SP = 0x7400, BP = 0x7800, STACK_END = 0x8000, CFA = SP + 8 };
#define SAVED(address) ((uintptr_t)(address) << 8)
#define UNKNOWN ((uintptr_t)0xdead)

// Fields that are left out get what compilers write.
struct function {
    struct bytes instructions;
    struct bytes common; // the CIE from its version up to its instructions
    struct bytes data;   // the FDE's augmentation data, with its size
    size_t pointer_size;
    bool is_absolute, has_long_lengths;
};

static uint8_t *image;
static struct link_map map;
static struct {
    uint8_t *header, *common, *entry;
} parts;
static struct cfi_frame frame;

bool module_find(const void *address, struct loaded_module *module)
{
    *module = (struct loaded_module){(uintptr_t)image, (uintptr_t)image + MODULE_SIZE, parts.header,
                                     &map};
    return module_holds(module, address);
}

static void map_module(void)
{
    image = mmap(NULL, MODULE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(image, MAP_FAILED);
    ck_assert_int_eq(mprotect(image + PAGE, HOLE_END - PAGE, PROT_NONE), 0);
    map.l_addr = (uintptr_t)image;

    ElfW(Ehdr) *header = (void *)image;
    ElfW(Phdr) *segments = (void *)(header + 1);
    *header = (ElfW(Ehdr)){ELFMAG, .e_phoff = sizeof *header, .e_phnum = 2};
    segments[0] = (ElfW(Phdr)){PT_LOAD, PF_R, .p_filesz = PAGE};
    segments[1] = (ElfW(Phdr)){PT_LOAD, PF_R, .p_vaddr = HOLE_END, .p_filesz = PAGE};
}

static void unmap_module(void)
{
    munmap(image, MODULE_SIZE);
}

static uint8_t *put(uint8_t *at, uint64_t value, size_t size)
{
    return mempcpy(at, &value, size);
}

static uint8_t *put_bytes(uint8_t *at, struct bytes bytes)
{
    return mempcpy(at, bytes.items, bytes.count);
}

static uint8_t *put_length(uint8_t *at, size_t length, bool is_long)
{
    return is_long ? put(put(at, UINT32_MAX, 4), length, 8) : put(at, length, 4);
}

// The header, the CIE and the FDE follow each other, and end where the hole begins.
static void assemble(struct function function)
{
    const struct bytes usual = BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b);
    const struct bytes at_entry = BYTES(0x0c, 7, 8, 0x90, 1);
    struct bytes common = function.common.count ? function.common : usual;
    struct bytes data = function.data;
    size_t pointer_size = function.pointer_size ?: 4;
    size_t length_size = function.has_long_lengths ? 12 : 4;

    data.count += !data.count && common.items[1] == 'z';
    size_t common_size = 4 + common.count + at_entry.count;
    size_t entry_size = 4 + 2 * pointer_size + data.count + function.instructions.count;
    parts.entry = image + PAGE - entry_size - length_size;
    parts.common = parts.entry - common_size - length_size;
    parts.header = parts.common - 20;

    uint8_t *at = put_bytes(parts.header, (struct bytes)BYTES(1, 0x1b, 0x03, 0x3b));
    at = put(put(at, parts.common - at, 4), 1, 4);
    at = put(put(at, image + FUNCTION - parts.header, 4), parts.entry - parts.header, 4);

    at = put(put_length(at, common_size, function.has_long_lengths), 0, 4);
    at = put_bytes(put_bytes(at, common), at_entry);

    at = put_length(at, entry_size, function.has_long_lengths);
    at = put(at, at - parts.common, 4);
    at = put(at, (uintptr_t)image + FUNCTION - (function.is_absolute ? 0 : (uintptr_t)at),
             pointer_size);
    at = put(at, pointer_size == 2 ? INT16_MAX : FUNCTION_SIZE, pointer_size);
    put_bytes(put_bytes(at, data), function.instructions);
}

static bool read_stack(void *context, uintptr_t address, uintptr_t *value)
{
    (void)context;
    *value = SAVED(address);
    return address >= STACK && address < STACK_END;
}

static void stand_at(long offset)
{
    frame = (struct cfi_frame){.known = (1U << CFI_REGISTERS) - 1, true, read_stack};
    for (int number = 0; number < CFI_REGISTERS; number++)
        frame.registers[number] = 100 + number;
    frame.registers[CFI_SP] = SP;
    frame.registers[CFI_BP] = BP;
    frame.registers[CFI_IP] = (uintptr_t)(image + FUNCTION + offset);
}

static enum cfi_outcome step_at(long offset)
{
    stand_at(offset);
    struct cfi_frame before = frame;
    enum cfi_outcome outcome = cfi_step(&frame);

    expect(outcome == CFI_STEPPED ||
           (frame.known == before.known && frame.is_at_exact &&
            memcmp(frame.registers, before.registers, sizeof frame.registers) == 0));
    return outcome;
}

static uintptr_t value_of(int number)
{
    uintptr_t value;
    return cfi_read_register(&frame, number, &value) ? value : UNKNOWN;
}

// The stub of a PLT has pushed a word from its byte 11 on.
#define PLT BYTES(0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22)

// GCC's realigned frame keeps its CFA in r10, and then below bp.
#define DRAP BYTES(0x45, 0x0c, 10, 0, 0x49, 0x10, 6, 2, 0x76, 0, 0x45, 0x0f, 3, 0x76, 0x78, 0x06)

static const struct {
    struct bytes instructions;
    long offset;
    int number;
    uintptr_t value;
} ROWS[] = {
    {BYTES(0x00), 0, CFI_SP, CFA},
    {BYTES(0x00), 0, CFI_IP, SAVED(SP)},
    {BYTES(0x00), FUNCTION_SIZE - 1, BX, 103},
    {BYTES(0x2e, 0x10, 0x0e, 16), 0, CFI_SP, SP + 16},

    // Advances
    {BYTES(0x44, 0x0e, 16), 3, CFI_SP, CFA},
    {BYTES(0x44, 0x0e, 16), 4, CFI_SP, SP + 16},
    {BYTES(0x02, 200, 0x0e, 16), 199, CFI_SP, CFA},
    {BYTES(0x02, 200, 0x0e, 16), 200, CFI_SP, SP + 16},
    {BYTES(0x03, 1, 2, 0x0e, 16), 0x200, CFI_SP, CFA},
    {BYTES(0x03, 1, 2, 0x0e, 16), 0x201, CFI_SP, SP + 16},
    {BYTES(0x04, 1, 2, 3, 0, 0x0e, 16), 0x30200, CFI_SP, CFA},
    {BYTES(0x04, 1, 2, 3, 0, 0x0e, 16), 0x30201, CFI_SP, SP + 16},
    {BYTES(0x01, 0x10, 0x30, 0, 0, 0x0e, 16), 9, CFI_SP, CFA}, // 0x3010 from PAGE - 6
    {BYTES(0x01, 0x10, 0x30, 0, 0, 0x0e, 16), 10, CFI_SP, SP + 16},

    // The CFA
    {BYTES(0x0c, 6, 16), 0, CFI_SP, BP + 16},
    {BYTES(0x0c, 3, 0x80, 0xe0, 0x01), 0, CFI_SP, 103 + 0x7000},
    {BYTES(0x0d, 6), 0, CFI_SP, BP + 8},
    {BYTES(0x12, 6, 0x7d), 0, CFI_SP, BP + 24},
    {BYTES(0x13, 0x7c), 0, CFI_SP, SP + 32},
    {BYTES(0x0f, 2, 0x76, 32), 0, CFI_SP, BP + 32},
    {BYTES(0x0f, 2, 0x76, 32, 0x0e, 16), 0, CFI_SP, BP + 32},
    {BYTES(0x0e, 24, 0x0f, 2, 0x76, 32, 0x0d, 7), 0, CFI_SP, SP + 24},
    {PLT, 16 + 10, CFI_SP, CFA},
    {PLT, 16 + 11, CFI_SP, CFA + 8},

    // Registers
    {BYTES(0x83, 2), 0, BX, SAVED(CFA - 16)},
    {BYTES(0x05, 3, 2), 0, BX, SAVED(CFA - 16)},
    {BYTES(0x11, 3, 0x7e), 0, BX, SAVED(CFA + 16)},
    {BYTES(0x2f, 3, 2), 0, BX, SAVED(CFA + 16)},
    {BYTES(0x14, 3, 2), 0, BX, CFA - 16},
    {BYTES(0x15, 3, 0x7e), 0, BX, CFA + 16},
    {BYTES(0x07, 3), 0, BX, UNKNOWN},
    {BYTES(0x83, 2, 0x08, 3), 0, BX, 103},
    {BYTES(0x09, 3, 12), 0, BX, 112},
    {BYTES(0x09, 3, 12, 0x09, 12, 3), 0, 12, 103},
    {BYTES(0x09, 3, 0x83, 0x02), 0, BX, UNKNOWN},
    {BYTES(0x10, 3, 2, 0x23, 8), 0, BX, SAVED(CFA + 8)},
    {BYTES(0x16, 3, 2, 0x23, 8), 0, BX, CFA + 8},
    {BYTES(0x83, 0xff, 0x7f), 0, BX, UNKNOWN},
    {BYTES(0x90, 3, 0xd0), 0, CFI_IP, SAVED(SP)},
    {BYTES(0x90, 3, 0x06, 16), 0, CFI_IP, SAVED(SP)},
    {BYTES(0x91, 2, 0xff, 0x05, 0x83, 0x02, 2), 0, BX, 103}, // registers 17, 63 and 259
    {BYTES(0x0e, 0, 0x09, 16, 5), 0, CFI_IP, 105},           // vfork()
    {BYTES(0x09, 7, 8), 0, CFI_SP, 108},                     // longjmp()

    // Remembered states
    {BYTES(0x0e, 16, 0x0a, 0x0e, 24, 0x41, 0x0b), 0, CFI_SP, SP + 24},
    {BYTES(0x0e, 16, 0x0a, 0x0e, 24, 0x41, 0x0b), 1, CFI_SP, SP + 16},
    {BYTES(0x83, 2, 0x0a, 0x83, 3, 0x0a, 0xc3, 0x0b, 0x0b), 0, BX, SAVED(CFA - 16)},
    {BYTES(0x0a, 0x0a, 0x0a, 0x0a, 0x0a, 0x0a, 0x0a, 0x0a), 0, CFI_SP, CFA},
    {BYTES(0x0e, 24, 0x0f, 2, 0x76, 32, 0x0a, 0x0c, 7, 8, 0x0b, 0x0d, 7), 0, CFI_SP, SP + 24},
};

START_TEST(each_instruction_gives_the_callers_register)
{
    for (int i = 0; i < COUNT(ROWS); i++) {
        assemble((struct function){ROWS[i].instructions});
        ck_assert_msg(step_at(ROWS[i].offset) == CFI_STEPPED, "row %d took no step", i);
        ck_assert_msg(value_of(ROWS[i].number) == ROWS[i].value, "row %d gave %#lx", i,
                      value_of(ROWS[i].number));
    }
}

static const struct {
    struct bytes operations;
    uintptr_t value;
} EXPRESSIONS[] = {
    {BYTES(0x96), CFA},
    {BYTES(0x03, 1, 2, 3, 4, 5, 6, 7, 8), 0x0807060504030201},
    {BYTES(0x06), SAVED(CFA)},
    {BYTES(0x08, 0xfe), 0xfe},
    {BYTES(0x09, 0xfe), -2},
    {BYTES(0x0a, 0xfe, 0xff), 0xfffe},
    {BYTES(0x0b, 0xfe, 0xff), -2},
    {BYTES(0x0c, 0xfe, 0xff, 0xff, 0xff), 0xfffffffe},
    {BYTES(0x0d, 0xfe, 0xff, 0xff, 0xff), -2},
    {BYTES(0x0e, 1, 0, 0, 0, 0, 0, 0, 0x80), 0x8000000000000001},
    {BYTES(0x0f, 1, 0, 0, 0, 0, 0, 0, 0x80), 0x8000000000000001},
    {BYTES(0x10, 0xb9, 0x64), 12857},
    {BYTES(0x10, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01), UINT64_MAX},
    {BYTES(0x11, 0xff, 0x7e), -129},
    {BYTES(0x30), 0},
    {BYTES(0x4f), 31},
    {BYTES(0x70, 0x7f), 99},
    {BYTES(0x92, 12, 2), 114},

    // The stack
    {BYTES(0x33, 0x12, 0x22), 6},
    {BYTES(0x31, 0x32, 0x13), 1},
    {BYTES(0x31, 0x32, 0x14), 1},
    {BYTES(0x31, 0x32, 0x33, 0x15, 2), 1},
    {BYTES(0x31, 0x35, 0x16, 0x1c), 4},

    // Arithmetic
    {BYTES(0x3c, 0x3a, 0x1a), 8},
    {BYTES(0x3c, 0x3a, 0x1c), 2},
    {BYTES(0x3c, 0x3a, 0x1e), 120},
    {BYTES(0x3c, 0x1f), -12},
    {BYTES(0x3c, 0x20), -13},
    {BYTES(0x3c, 0x3a, 0x21), 14},
    {BYTES(0x3c, 0x3a, 0x22), 22},
    {BYTES(0x3c, 0x23, 0x80, 0x01), 140},
    {BYTES(0x3c, 0x32, 0x24), 48},
    {BYTES(0x3c, 0x08, 64, 0x24), 0},
    {BYTES(0x09, 0xf0, 0x32, 0x25), 0x3ffffffffffffffc},
    {BYTES(0x09, 0xf0, 0x08, 64, 0x25), 0},
    {BYTES(0x09, 0xf0, 0x32, 0x26), -4},
    {BYTES(0x09, 0xf0, 0x08, 64, 0x26), -1},
    {BYTES(0x3c, 0x3a, 0x27), 6},

    // Jumps
    {BYTES(0x31, 0x2f, 1, 0, 0x32), 1},
    {BYTES(0x31, 0x35, 0x28, 1, 0, 0x32), 1},
    {BYTES(0x31, 0x30, 0x28, 1, 0, 0x32), 2},
    {BYTES(0x35, 0x31, 0x1c, 0x12, 0x28, 0xfa, 0xff), 0}, // counts down from 5

    // Faults
    {BYTES(0x2f, 0xfd, 0xff), UNKNOWN}, // for ever
    {BYTES(0x2f, 0xfc, 0xff), UNKNOWN},
    {BYTES(0x2f, 1, 0), UNKNOWN},
    {BYTES(0x12, 0x2f, 0xfc, 0xff), UNKNOWN}, // fills the stack
    {BYTES(0x13), UNKNOWN},
    {BYTES(0x22), UNKNOWN},
    {BYTES(0x15, 1), UNKNOWN},
    {BYTES(0x30, 0x06), UNKNOWN},
    {BYTES(0x81, 0), UNKNOWN},
    {BYTES(0x0c, 1, 2, 3), UNKNOWN},
    {BYTES(0x10, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0), UNKNOWN},
    {BYTES(0x31, 0x31, 0xff), UNKNOWN},
};

static uintptr_t evaluate(struct bytes operations)
{
    struct function function = {BYTES(0x16, BX, (uint8_t)operations.count)};

    put_bytes(&function.instructions.items[3], operations);
    function.instructions.count += operations.count;
    assemble(function);
    expect(step_at(0) == CFI_STEPPED);
    return value_of(BX);
}

START_TEST(each_operation_gives_its_value)
{
    for (int i = 0; i < COUNT(EXPRESSIONS); i++) {
        uintptr_t value = evaluate(EXPRESSIONS[i].operations);
        ck_assert_msg(value == EXPRESSIONS[i].value, "expression %d gave %#lx", i, value);
    }
}

START_TEST(comparisons_are_signed)
{
    for (int left = -1; left <= 1; left++) {
        const bool results[] = {left == 0, left >= 0, left > 0, left <= 0, left < 0, left != 0};
        for (int i = 0; i < COUNT(results); i++)
            ck_assert_uint_eq(evaluate((struct bytes)BYTES(0x09, left, 0x30, 0x29 + i)),
                              results[i]);
    }
}

static bool read_realigned_stack(void *context, uintptr_t address, uintptr_t *value)
{
    *value = BP + 64;
    return address == BP - 8 || read_stack(context, address, value);
}

START_TEST(a_realigned_frame_is_left_from_its_prologue_and_from_its_body)
{
    assemble((struct function){DRAP});
    stand_at(5);
    frame.registers[10] = BP + 32;
    ck_assert_int_eq(cfi_step(&frame), CFI_STEPPED);
    ck_assert(value_of(CFI_IP) == SAVED(BP + 24) && value_of(CFI_BP) == BP);

    stand_at(5);
    frame.registers[10] = BP + 32;
    frame.known &= ~(1U << 10);
    ck_assert_int_eq(cfi_step(&frame), CFI_FAILED);

    stand_at(19);
    frame.read_memory = read_realigned_stack;
    ck_assert_int_eq(cfi_step(&frame), CFI_STEPPED);
    ck_assert(value_of(CFI_IP) == SAVED(BP + 56) && value_of(CFI_BP) == SAVED(BP));
}

#define GROWS_AT_4 BYTES(0x44, 0x0e, 16)

static const struct function FORMS[] = {
    {GROWS_AT_4, .has_long_lengths = true},
    {GROWS_AT_4, BYTES(1, 0, 1, 0x78, 16), .pointer_size = 8, true},
    {GROWS_AT_4, BYTES(3, 'z', 'R', 0, 1, 0x78, 0x90, 0, 1, 0x1b)},
    {GROWS_AT_4, BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x04), .pointer_size = 8, true},
    {GROWS_AT_4, BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x12), .pointer_size = 2},
    {GROWS_AT_4, BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x13)},
    {GROWS_AT_4, BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1a), .pointer_size = 2},
    {GROWS_AT_4, BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1c), .pointer_size = 8},
    {GROWS_AT_4, BYTES(1, 'z', 'R', 'X', 0, 1, 0x78, 16, 3, 0x1b, 0xff, 0xff)},
    {GROWS_AT_4, BYTES(1, 'z', 'P', 'L', 'R', 0, 1, 0x78, 16, 7, 0x9b, 1, 2, 3, 4, 0x1b, 0x1b),
     BYTES(4, 0x0b, 0x0b, 0x0b, 0x0b)},
    {GROWS_AT_4, BYTES(1, 'z', 'P', 'R', 0, 1, 0x78, 16, 4, 0x01, 0x80, 1, 0x1b)},
    {BYTES(0x42, 0x13, 0x7c, 0x90, 2), BYTES(1, 'z', 'R', 0, 2, 0x7c, 16, 1, 0x1b)},
};

START_TEST(each_form_of_entry_is_read)
{
    for (int i = 0; i < COUNT(FORMS); i++) {
        assemble(FORMS[i]);
        ck_assert_msg(step_at(3) == CFI_STEPPED && value_of(CFI_SP) == CFA, "form %d", i);
        ck_assert_msg(step_at(4) == CFI_STEPPED && value_of(CFI_IP) == SAVED(CFA), "form %d", i);
        ck_assert_msg(step_at(-1) == CFI_NO_DATA, "form %d", i);
        ck_assert_msg(step_at(FUNCTION_SIZE) == CFI_NO_DATA, "form %d", i);
    }
}

START_TEST(the_search_finds_the_one_entry_among_many)
{
    enum { ROW_COUNT = 37 };

    assemble((struct function){0});
    parts.header = memcpy(image + HOLE_END, parts.header, 8);
    for (long wanted = 0; wanted < ROW_COUNT; wanted++) {
        uint8_t *at = put(parts.header + 8, ROW_COUNT, 4);
        for (long row = 0; row < ROW_COUNT; row++)
            at = put(put(at, FUNCTION - HOLE_END + 16 * (row - wanted), 4),
                     row == wanted ? parts.entry - parts.header : PAGE / 2, 4);
        expect(step_at(0) == CFI_STEPPED && step_at(15) == CFI_STEPPED);
        expect(step_at(-1) == CFI_NO_DATA);
    }
}

// So it is with an executable that has gaps, in each piece but the first.
START_TEST(a_module_with_no_program_headers_is_read_with_care)
{
    assemble((struct function){0});
    memset(image, 0, SELFMAG);
    ck_assert_int_eq(step_at(0), CFI_STEPPED);
    put(parts.entry, 100, 4);
    ck_assert_int_eq(step_at(0), CFI_FAILED);
}

START_TEST(a_return_address_belongs_to_the_call_before_it)
{
    assemble((struct function){GROWS_AT_4});
    stand_at(4);
    frame.is_at_exact = false;
    ck_assert(cfi_step(&frame) == CFI_STEPPED && value_of(CFI_SP) == CFA);

    stand_at(FUNCTION_SIZE);
    frame.is_at_exact = false;
    ck_assert(cfi_step(&frame) == CFI_STEPPED && !frame.is_at_exact);
}

#define SIGNAL_FRAME BYTES(1, 'z', 'R', 'S', 0, 1, 0x78, 16, 1, 0x1b)

// As glibc's trampoline, which finds rsp at 160 and rip at 168 in the context.
START_TEST(a_signal_frame_leads_to_an_exact_instruction)
{
    assemble((struct function){
        BYTES(0x0f, 4, 0x77, 0xa0, 1, 0x06, 0x10, 7, 3, 0x77, 0xa0, 1, 0x10, 16, 3, 0x77, 0xa8, 1),
        SIGNAL_FRAME});
    ck_assert(step_at(0) == CFI_STEPPED && frame.is_at_exact);
    ck_assert(value_of(CFI_SP) == SAVED(SP + 160) && value_of(CFI_IP) == SAVED(SP + 168));
}

START_TEST(a_stack_ends_at_a_return_address_that_is_undefined_or_zero)
{
    assemble((struct function){BYTES(0x07, 16)});
    ck_assert_int_eq(step_at(0), CFI_OUTERMOST);
    assemble((struct function){BYTES(0x16, 16, 1, 0x30)});
    ck_assert_int_eq(step_at(0), CFI_OUTERMOST);
}

START_TEST(a_signal_in_a_call_to_null_is_not_the_end_of_the_stack)
{
    assemble((struct function){BYTES(0x16, 16, 1, 0x30), SIGNAL_FRAME});
    ck_assert(step_at(0) == CFI_STEPPED && value_of(CFI_IP) == 0);
    ck_assert_int_eq(cfi_step(&frame), CFI_NO_DATA);
}

START_TEST(a_frame_is_never_its_own_caller)
{
    assemble((struct function){BYTES(0x08, 16)});
    ck_assert_int_eq(step_at(0), CFI_FAILED);
    assemble((struct function){BYTES(0x0e, 0, 0x09, 16, 16)});
    ck_assert_int_eq(step_at(0), CFI_FAILED);
}

static const struct function SENSELESS[] = {
    {BYTES(0x0b)},
    {BYTES(0x0a, 0x0a, 0x0a, 0x0a, 0x0a, 0x0a, 0x0a, 0x0a, 0x0a)},
    {BYTES(0x17, 0)},
    {BYTES(0x0c, 7)},
    {BYTES(0x0c, 17, 8)},
    {BYTES(0x0c, 0x87, 0x02, 8)},
    {BYTES(0x0e, 0x80, 0x80, 0x01)},
    {BYTES(0x0f, 0)},
    {BYTES(0x0f, 3, 0x77, 8)},
    {BYTES(0x07, 7)},
    {.common = BYTES(1, 'z', 'R', 0, 1, 0x78, 17, 1, 0x1b)},
};

START_TEST(instructions_that_make_no_sense_fail)
{
    for (int i = 0; i < COUNT(SENSELESS); i++) {
        assemble(SENSELESS[i]);
        ck_assert_msg(step_at(0) == CFI_FAILED, "function %d", i);
    }
}

static const struct bytes UNREADABLE[] = {
    BYTES(2, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b),
    BYTES(1, 'e', 'h', 0, 1, 0x78, 16),
    BYTES(1, 'z', 'R', 'S', 'S', 'S', 'S', 'S', 'S', 'S', 0, 1, 0x78, 16, 1, 0x1b),
    BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 0),
    BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 100, 0x1b),
    BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x3b),
    BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x15),
    BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, 0xff),
};

START_TEST(an_entry_of_an_unknown_form_counts_as_none)
{
    for (int i = 0; i < COUNT(UNREADABLE); i++) {
        assemble((struct function){.common = UNREADABLE[i]});
        ck_assert_msg(step_at(0) == CFI_NO_DATA, "CIE %d", i);
    }
}

START_TEST(a_module_with_no_search_table_has_no_data)
{
    assemble((struct function){0});
    put(parts.header + 2, 0xffff, 2);
    ck_assert_int_eq(step_at(0), CFI_NO_DATA);
    parts.header = NULL;
    ck_assert_int_eq(step_at(0), CFI_NO_DATA);
}

START_TEST(nothing_is_read_from_a_hole_in_the_module)
{
    assemble((struct function){0});
    put(parts.entry, 100, 4);
    ck_assert_int_eq(step_at(0), CFI_FAILED);

    for (long offset = PAGE - 3; offset <= PAGE; offset++) {
        put(parts.header + 16, image + offset - parts.header, 4);
        ck_assert_int_eq(step_at(0), CFI_NO_DATA);
    }

    put(parts.header + 8, PAGE / 4, 4);
    ck_assert_int_eq(step_at(0), CFI_NO_DATA);
    parts.header = image + PAGE;
    ck_assert_int_eq(step_at(0), CFI_NO_DATA);
}

// Zeros are instructions that do nothing.
START_TEST(a_wrong_length_does_not_lead_through_all_of_memory)
{
    assemble((struct function){.has_long_lengths = true});
    ck_assert_int_eq(mprotect(image + PAGE, HOLE_END - PAGE, PROT_READ), 0);
    put(parts.entry + 4, 100000, 8);
    ck_assert_int_eq(step_at(0), CFI_STEPPED);
    put(parts.entry + 4, MODULE_SIZE / 2, 8);
    ck_assert_int_eq(step_at(0), CFI_NO_DATA);
    put(parts.entry + 4, UINT64_MAX, 8);
    ck_assert_int_eq(step_at(0), CFI_NO_DATA);
}

START_TEST(an_entry_that_is_cut_within_a_field_takes_no_step)
{
    enum { BEFORE_INSTRUCTIONS = 13 };
    const struct function function = {PLT};

    assemble(function);
    for (size_t size = 0; size < BEFORE_INSTRUCTIONS + function.instructions.count; size++) {
        put(parts.entry, size, 4);
        ck_assert_int_eq(step_at(0), size < BEFORE_INSTRUCTIONS    ? CFI_NO_DATA
                                     : size == BEFORE_INSTRUCTIONS ? CFI_STEPPED
                                                                   : CFI_FAILED);
    }
}

START_TEST(damaged_data_is_survived)
{
    unsigned outcomes = 0;

    srandom(1);
    for (int round = 0; round < 20000; round++) {
        struct function function = FORMS[random_below(COUNT(FORMS))];
        function.instructions = ROWS[random_below(COUNT(ROWS))].instructions;
        if (round % 2)
            evaluate(EXPRESSIONS[random_below(COUNT(EXPRESSIONS))].operations);
        else
            assemble(function);

        for (uint32_t left = 1 + random_below(3); left > 0; left--)
            parts.header[random_below(image + PAGE - parts.header)] = (uint8_t)random();
        outcomes |= 1U << step_at(random_below(32));
    }
    ck_assert_uint_eq(outcomes | 1U << CFI_OUTERMOST, (1U << (CFI_FAILED + 1)) - 1);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, map_module, unmap_module);
    tcase_add_test(tests, each_instruction_gives_the_callers_register);
    tcase_add_test(tests, each_operation_gives_its_value);
    tcase_add_test(tests, comparisons_are_signed);
    tcase_add_test(tests, a_realigned_frame_is_left_from_its_prologue_and_from_its_body);
    tcase_add_test(tests, each_form_of_entry_is_read);
    tcase_add_test(tests, the_search_finds_the_one_entry_among_many);
    tcase_add_test(tests, a_module_with_no_program_headers_is_read_with_care);
    tcase_add_test(tests, a_return_address_belongs_to_the_call_before_it);
    tcase_add_test(tests, a_signal_frame_leads_to_an_exact_instruction);
    tcase_add_test(tests, a_stack_ends_at_a_return_address_that_is_undefined_or_zero);
    tcase_add_test(tests, a_signal_in_a_call_to_null_is_not_the_end_of_the_stack);
    tcase_add_test(tests, a_frame_is_never_its_own_caller);
    tcase_add_test(tests, instructions_that_make_no_sense_fail);
    tcase_add_test(tests, an_entry_of_an_unknown_form_counts_as_none);
    tcase_add_test(tests, a_module_with_no_search_table_has_no_data);
    tcase_add_test(tests, nothing_is_read_from_a_hole_in_the_module);
    tcase_add_test(tests, a_wrong_length_does_not_lead_through_all_of_memory);
    tcase_add_test(tests, an_entry_that_is_cut_within_a_field_takes_no_step);
    tcase_add_test(tests, damaged_data_is_survived);
}
