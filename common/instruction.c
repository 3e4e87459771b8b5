#include "common/instruction.h"

// A letter for each opcode says what follows it:
//
//     .  nothing        m  ModRM            b  a byte      B  ModRM and a byte
//     w  two bytes      e  three bytes      z  a word      Z  ModRM and a word
//     d  four bytes     a  an address       v  a word, which REX.W makes eight bytes
//     t  ModRM, and for TEST an immediate   p  it is a prefix       x  it is invalid
//
// A word has four bytes, or two after an operand-size prefix.
static const char PLAIN_FORMS[] = "mmmmbzxxmmmmbzxx"
                                  "mmmmbzxxmmmmbzxx"
                                  "mmmmbzpxmmmmbzpx"
                                  "mmmmbzpxmmmmbzpx"
                                  "pppppppppppppppp"
                                  "................"
                                  "xxxmppppzZbB...."
                                  "bbbbbbbbbbbbbbbb"
                                  "BZxBmmmmmmmmmmmm"
                                  "..........x....."
                                  "aaaa....bz......"
                                  "bbbbbbbbvvvvvvvv"
                                  "BBw.xxBZe.w..bx."
                                  "mmmmxxx.mmmmmmmm"
                                  "bbbbbbbbddxb...."
                                  "p.pp..tt......mm";

static const char ESCAPED_FORMS[] = "mmmmx.....x.xm.B"
                                    "mmmmmmmmmmmmmmmm"
                                    "mmmmxxxxmmmmmmmm"
                                    "......x.xxxxxxxx"
                                    "mmmmmmmmmmmmmmmm"
                                    "mmmmmmmmmmmmmmmm"
                                    "mmmmmmmmmmmmmmmm"
                                    "BBBBmmm.mmmmmmmm"
                                    "dddddddddddddddd"
                                    "mmmmmmmmmmmmmmmm"
                                    "...mBmxx...mBmmm"
                                    "mmmmmmmmmmBmmmmm"
                                    "mmBmBBBm........"
                                    "mmmmmmmmmmmmmmmm"
                                    "mmmmmmmmmmmmmmmm"
                                    "mmmmmmmmmmmmmmmm";

enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };

// Reading past the end gives zeros, and leaves `at` past `size`.
struct cursor {
    const uint8_t *code;
    size_t size, at;
    uint8_t rex;
    bool has_short_addresses;
};

static uint8_t peek(const struct cursor *cursor)
{
    return cursor->at < cursor->size ? cursor->code[cursor->at] : 0;
}

static uint8_t take(struct cursor *cursor)
{
    uint8_t byte = peek(cursor);

    cursor->at++;
    return byte;
}

static int64_t take_signed(struct cursor *cursor, unsigned size)
{
    uint64_t value = 0;

    for (unsigned i = 0; i < size; i++)
        value |= (uint64_t)take(cursor) << 8 * i;
    return size ? (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size) : 0;
}

static uint8_t extend(const struct cursor *cursor, unsigned low_bits, unsigned rex_bit)
{
    return (uint8_t)((low_bits & 7) | (cursor->rex & rex_bit ? 8 : 0));
}

static void take_prefixes(struct cursor *cursor, struct instruction *instruction)
{
    while (PLAIN_FORMS[peek(cursor)] == 'p') {
        uint8_t prefix = take(cursor);
        cursor->rex = prefix >> 4 == 4 ? prefix : 0;
        cursor->has_short_addresses |= prefix == 0x67;
        instruction->is_16_bit |= prefix == 0x66;
        instruction->has_other_prefix |= prefix != 0x66 && !cursor->rex;
    }
    instruction->has_rex = cursor->rex;
    instruction->is_wide = cursor->rex & REX_W;
    instruction->is_16_bit &= !instruction->is_wide;
}

static uint8_t take_map(struct cursor *cursor, struct instruction *instruction)
{
    uint8_t first = peek(cursor);

    instruction->is_vector = first == 0xc5 || first == 0xc4 || first == 0x62;
    if (instruction->is_vector) {
        cursor->at++;
        uint8_t map = first == 0xc5 ? MAP_0F : peek(cursor) & (first == 0xc4 ? 31 : 7);
        cursor->at += first == 0x62 ? 3 : 0xc6U - first;
        return map >= MAP_0F && map < MAP_OTHER ? map : MAP_OTHER;
    }
    if (first != 0x0f)
        return MAP_PLAIN;

    cursor->at++;
    if (peek(cursor) != 0x38 && peek(cursor) != 0x3a)
        return MAP_0F;
    return take(cursor) == 0x38 ? MAP_0F38 : MAP_0F3A;
}

static char form_of(const struct instruction *instruction)
{
    if (instruction->map == MAP_PLAIN)
        return PLAIN_FORMS[instruction->opcode];
    if (instruction->map == MAP_0F)
        return ESCAPED_FORMS[instruction->opcode];
    return instruction->map == MAP_0F3A ? 'B' : 'm';
}

static void take_operand(struct cursor *cursor, struct instruction *instruction)
{
    enum { HAS_SIB = 4, NO_INDEX = 4, NO_BASE = 5 };
    static const uint8_t displacement_sizes[] = {0, 1, 4, 0};

    instruction->modrm_at = (uint8_t)cursor->at;
    uint8_t modrm = take(cursor);
    unsigned mode = modrm >> 6;
    unsigned base = modrm & 7U;
    unsigned size = displacement_sizes[mode];

    instruction->reg = extend(cursor, modrm >> 3, REX_R);
    instruction->is_memory = mode != 3;
    if (instruction->is_memory && base == HAS_SIB) {
        uint8_t sib = take(cursor);
        uint8_t index = extend(cursor, sib >> 3, REX_X);
        instruction->index = (int8_t)(index == NO_INDEX ? -1 : index);
        base = sib & 7U;
    } else if (mode == 0 && base == NO_BASE) {
        instruction->relative_at = (uint8_t)cursor->at;
    }

    if (mode == 0 && base == NO_BASE)
        size = 4;
    else
        instruction->base = (int8_t)extend(cursor, base, REX_B);
    instruction->displacement = (int32_t)take_signed(cursor, size);
}

static unsigned immediate_size(char form, const struct cursor *cursor,
                               const struct instruction *instruction)
{
    unsigned word = instruction->is_16_bit ? 2 : 4;

    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'd':
        return 4;
    case 'z':
    case 'Z':
        return word;
    case 'v':
        return instruction->is_wide ? 8 : word;
    case 'a':
        return cursor->has_short_addresses ? 4 : 8;
    case 't':
        if (instruction->reg % 8 > 1)
            return 0;
        return instruction->opcode & 1 ? word : 1;
    default:
        return 0;
    }
}

bool instruction_decode(const uint8_t *code, size_t size, struct instruction *instruction)
{
    struct cursor cursor = {code, size < LONGEST_INSTRUCTION ? size : LONGEST_INSTRUCTION};

    *instruction = (struct instruction){.base = -1, .index = -1};
    take_prefixes(&cursor, instruction);
    instruction->map = take_map(&cursor, instruction);
    instruction->opcode = take(&cursor);
    instruction->opcode_register = extend(&cursor, instruction->opcode, REX_B);

    char form = form_of(instruction);
    if (form == 'm' || form == 'B' || form == 'Z' || form == 't')
        take_operand(&cursor, instruction);
    instruction->immediate = take_signed(&cursor, immediate_size(form, &cursor, instruction));
    instruction->length = (uint8_t)cursor.at;
    return form != 'x' && cursor.at <= cursor.size;
}

enum flow instruction_flow(const struct instruction *instruction)
{
    uint8_t opcode = instruction->opcode;
    unsigned extension = instruction->reg % 8;

    if (instruction->map == MAP_0F && !instruction->is_vector && opcode >> 4 == 8)
        return FLOW_BRANCH;
    if (instruction->map != MAP_PLAIN)
        return instruction->map == MAP_0F && opcode == 0x0b ? FLOW_END : FLOW_ON;

    if (opcode >> 4 == 7)
        return FLOW_BRANCH;
    if (opcode == 0xe9 || opcode == 0xeb)
        return FLOW_JUMP;
    if (opcode == 0xe8)
        return FLOW_CALL;
    if ((opcode >= 0xe0 && opcode <= 0xe3) || (opcode == 0xc7 && extension == 7)) // and XBEGIN
        return FLOW_LOOP;
    if (opcode == 0xff && (extension == 2 || extension == 3))
        return FLOW_INDIRECT_CALL;
    if (opcode == 0xc2 || opcode == 0xc3 || (opcode == 0xff && (extension == 4 || extension == 5)))
        return FLOW_END;
    return FLOW_ON;
}

bool instruction_is_padding(const struct instruction *instruction)
{
    if (instruction->map == MAP_0F)
        return instruction->opcode == 0x1f && !instruction->is_vector;
    return instruction->map == MAP_PLAIN &&
           (instruction->opcode == 0xcc ||
            (instruction->opcode == 0x90 && instruction->opcode_register == 0 &&
             !instruction->has_other_prefix));
}
