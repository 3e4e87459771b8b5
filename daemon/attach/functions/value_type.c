#include "daemon/attach/functions/value_type.h"

#include <dwarf.h>
#include <string.h>

enum { MOST_STEPS = 4096, DEEPEST_MEMBER = 32, WORD = 8, LARGEST_IN_REGISTERS = 2 * WORD };

struct reader {
    struct unit_set *units;
    int steps; // damaged types can hold themselves
};

// What a struct holds, at any depth.
struct contents {
    unsigned scalars;
    bool is_unknown; // which a floating-point member makes it
    bool keeps_address;
};

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;

    dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
    return number;
}

static bool is_other_name(int tag)
{
    return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
           tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

enum { TAG_VOID = -1, TAG_UNKNOWN = -2 };

// Moves from a DIE to its type, past typedefs and qualifiers, and returns the type's tag.
static int enter_type(struct reader *reader, Dwarf_Die *die)
{
    while (reader->steps++ < MOST_STEPS) {
        unsigned link = dwarf_hasattr(die, DW_AT_type)              ? DW_AT_type
                        : dwarf_hasattr(die, DW_AT_abstract_origin) ? DW_AT_abstract_origin
                                                                    : DW_AT_specification;
        if (!dwarf_hasattr(die, link))
            return TAG_VOID;
        if (!unit_set_follow(reader->units, die, link, die))
            break;
        if (link == DW_AT_type && !is_other_name(dwarf_tag(die)))
            return dwarf_tag(die);
    }
    return TAG_UNKNOWN;
}

static bool is_struct(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static enum value_kind scalar_kind(Dwarf_Die *type, int tag)
{
    Dwarf_Word encoding = tag == DW_TAG_base_type ? number_of(type, DW_AT_encoding) : 0;

    if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
        tag == DW_TAG_rvalue_reference_type)
        return VALUE_POINTER;
    if ((tag != DW_TAG_base_type && tag != DW_TAG_enumeration_type) ||
        encoding == DW_ATE_complex_float || number_of(type, DW_AT_byte_size) > WORD)
        return VALUE_UNKNOWN;
    return encoding == DW_ATE_float ? VALUE_FLOATING : VALUE_INTEGER;
}

// clang says which classes keep their address. With gcc, a destructor is the usual sign.
static bool is_own_destructor(Dwarf_Die *member)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr(member, DW_AT_name, &attribute));

    return name && name[0] == '~' && number_of(member, DW_AT_defaulted) != DW_DEFAULTED_in_class;
}

static void add_members(struct reader *reader, Dwarf_Die *type, struct contents *contents,
                        int depth)
{
    Dwarf_Die child;

    contents->is_unknown |= dwarf_hasattr(type, DW_AT_declaration) || depth > DEEPEST_MEMBER;
    contents->keeps_address |= number_of(type, DW_AT_calling_convention) == DW_CC_pass_by_reference;
    for (int end = depth > DEEPEST_MEMBER || dwarf_child(type, &child);
         !end && reader->steps++ < MOST_STEPS; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        contents->keeps_address |= dwarf_hasattr(&child, DW_AT_virtuality) ||
                                   (tag == DW_TAG_subprogram && is_own_destructor(&child));
        contents->scalars += tag == DW_TAG_variant_part; // of a Rust enum
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            dwarf_hasattr(&child, DW_AT_declaration))
            continue;

        Dwarf_Die member = child;
        while ((tag = enter_type(reader, &member)) == DW_TAG_array_type)
            continue;
        if (is_struct(tag)) {
            add_members(reader, &member, contents, depth + 1);
            continue;
        }

        enum value_kind kind = scalar_kind(&member, tag);
        contents->scalars++;
        contents->is_unknown |= kind != VALUE_INTEGER && kind != VALUE_POINTER;
    }
}

static bool is_rust(Dwarf_Die *die)
{
    Dwarf_Die root;
    return dwarf_diecu(die, &root, NULL, NULL) && number_of(&root, DW_AT_language) == DW_LANG_Rust;
}

static struct value_type struct_type(struct reader *reader, Dwarf_Die *type)
{
    struct contents contents = {0};
    uint64_t size = number_of(type, DW_AT_byte_size);

    add_members(reader, type, &contents, 0);
    if (contents.keeps_address)
        return (struct value_type){VALUE_BY_REFERENCE, WORD};

    // Rust has rules of its own, which agree with C's only for one value, or two whole words.
    if (is_rust(type) && contents.scalars > 1 && size != LARGEST_IN_REGISTERS)
        return (struct value_type){VALUE_UNKNOWN};
    if (size > LARGEST_IN_REGISTERS)
        return (struct value_type){VALUE_IN_MEMORY, size};
    if (contents.is_unknown || reader->steps >= MOST_STEPS)
        return (struct value_type){VALUE_UNKNOWN};
    return (struct value_type){VALUE_WORDS, contents.scalars ? size : 0};
}

struct value_type value_type_read(struct unit_set *units, const Dwarf_Die *die)
{
    struct reader reader = {units};
    Dwarf_Die type = *die;
    int tag = enter_type(&reader, &type);

    if (tag == TAG_VOID)
        return (struct value_type){VALUE_VOID};
    if (is_struct(tag))
        return struct_type(&reader, &type);

    enum value_kind kind = scalar_kind(&type, tag);
    if (kind == VALUE_POINTER)
        return (struct value_type){kind, WORD, enter_type(&reader, &type) == TAG_VOID};
    return (struct value_type){kind, kind == VALUE_UNKNOWN ? 0 : number_of(&type, DW_AT_byte_size)};
}

const char *value_type_describe(struct value_type type)
{
    switch (type.kind) {
    case VALUE_VOID:
        return "nothing";
    case VALUE_INTEGER:
        return type.size < WORD ? "an integer of less than 64 bits" : "an integer";
    case VALUE_POINTER:
        return "a pointer";
    case VALUE_FLOATING:
        return "a floating-point number";
    case VALUE_UNKNOWN:
        return "of a type that heaptap cannot place";
    default:
        return "a struct";
    }
}
