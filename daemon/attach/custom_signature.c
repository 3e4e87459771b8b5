// A user may list the arguments as the source does, or as the registers hold them, which is all
// that can work without DWARF. The two differ only after a floating-point number or a struct.
#include "daemon/attach/custom_signature.h"

#include <errno.h>
#include <string.h>

enum reading { AS_IN_SOURCE, AS_IN_REGISTERS };
enum { WORD = 8 };

struct checker {
    const struct custom_function *function;
    const struct prototype *prototype;
    enum reading reading;
    struct hook_signature signature;
    bool is_unchecked;
    struct error error;
};

static const struct parameter *find_parameter(const struct checker *checker, unsigned position,
                                              unsigned *word)
{
    const struct prototype *prototype = checker->prototype;

    *word = 0;
    if (checker->reading == AS_IN_SOURCE)
        return position <= prototype->count ? &prototype->parameters[position - 1] : NULL;
    for (unsigned i = 0; i < prototype->count; i++) {
        *word = position - prototype->parameters[i].place;
        if (*word < prototype->parameters[i].words)
            return &prototype->parameters[i];
    }
    return NULL;
}

static bool suits(const struct checker *checker, const struct parameter *parameter, bool is_block)
{
    enum value_kind kind = parameter->type.kind;

    if (is_block && parameter->type.size < WORD)
        return false;
    if (kind == VALUE_WORDS)
        return parameter->words == 1 || checker->reading == AS_IN_REGISTERS;
    return kind == VALUE_INTEGER || (is_block && kind == VALUE_POINTER);
}

// The likeliest slip is to leave out `this`, or the pool, and then any pointer passes for a block.
static bool has_likelier_block(const struct checker *checker, const struct parameter *chosen)
{
    const struct prototype *prototype = checker->prototype;

    for (unsigned i = checker->function->argument_count; i < prototype->count; i++) {
        struct value_type unlisted = prototype->parameters[i].type;
        if (chosen->is_this ? unlisted.kind == VALUE_POINTER
                            : unlisted.is_void_pointer && !chosen->type.is_void_pointer)
            return true;
    }
    return false;
}

static int refuse_type(struct checker *checker, const struct parameter *parameter, const char *role)
{
    return error_set(&checker->error, EINVAL, "the %s of %s would be '%s', which is %s; %s", role,
                     checker->function->name, parameter->name ? parameter->name : "_",
                     value_type_describe(parameter->type),
                     parameter->is_this      ? "write _ for it, before the other arguments"
                     : parameter->words == 2 ? "list each of its two words as an argument"
                                             : "check the order of the arguments");
}

// Turns `*number` from the user's position into the hook's. `is_narrow` is NULL for the block.
static int place_argument(struct checker *checker, const char *role, uint8_t *number,
                          bool *is_narrow)
{
    const char *name = checker->function->name;
    unsigned word;
    const struct parameter *parameter = *number ? find_parameter(checker, *number, &word) : NULL;

    checker->is_unchecked |= *number && !parameter;
    if (!parameter)
        return 0;
    if (!suits(checker, parameter, !is_narrow))
        return refuse_type(checker, parameter, role);
    if (!is_narrow && has_likelier_block(checker, parameter))
        return error_set(&checker->error, EINVAL,
                         "the block of %s would be '%s', but a later argument looks more like "
                         "one; list all %u",
                         name, parameter->name ? parameter->name : "_", checker->prototype->count);
    if (!parameter->actual[word])
        return error_set(&checker->error, EINVAL,
                         "the compiler has removed or moved the %s of %s; mark the function "
                         "__attribute__((used)), or export it",
                         role, name);
    if (parameter->actual[word] > MOST_HOOK_ARGUMENTS)
        return error_set(&checker->error, EINVAL,
                         "the %s of %s lies too far up the stack; name a function that it calls",
                         role, name);

    *number = (uint8_t)parameter->actual[word];
    if (is_narrow)
        *is_narrow = parameter->type.size < (word + UINT64_C(1)) * WORD;
    return 0;
}

static int read_as(struct checker *checker, enum reading reading)
{
    const struct prototype *prototype = checker->prototype;
    struct hook_signature *signature = &checker->signature;
    unsigned listed = checker->function->argument_count;

    checker->reading = reading;
    *signature = checker->function->signature;
    if (!prototype->is_incomplete &&
        listed > (reading == AS_IN_SOURCE ? prototype->count : prototype->place_count))
        return error_set(
            &checker->error, EINVAL, "%s has %u argument%s, not %u; list them as its source does",
            checker->function->name, prototype->count, prototype->count == 1 ? "" : "s", listed);
    if (place_argument(checker, "size", &signature->size, &signature->is_size_narrow) < 0 ||
        place_argument(checker, "count", &signature->count, &signature->is_count_narrow) < 0)
        return -EINVAL;
    return place_argument(checker, "block", &signature->block, NULL);
}

static int check_result(const struct custom_function *function, struct value_type result,
                        struct error *error)
{
    bool is_address =
        result.size >= WORD && (result.kind == VALUE_POINTER || result.kind == VALUE_INTEGER ||
                                result.kind == VALUE_WORDS);

    if (function->signature.shape == SHAPE_FREE || is_address || result.kind == VALUE_UNKNOWN)
        return 0;
    if (function->signature.shape == SHAPE_REALLOCATE)
        return error_set(error, EINVAL,
                         "%s returns %s, so it does not reallocate; if it frees, write _ for its "
                         "size",
                         function->name, value_type_describe(result));
    return error_set(error, EINVAL,
                     "%s returns %s, not the address of a block; name a function that returns one",
                     function->name, value_type_describe(result));
}

int custom_signature_check(const struct custom_function *function,
                           const struct prototype *prototype, struct hook_signature *signature,
                           bool *is_checked, struct error *error)
{
    struct checker source = {function, prototype}, registers = source;

    if (check_result(function, prototype->result, error) < 0)
        return -EINVAL;

    if (function->signature.size && prototype->stack_words > MOST_STACK_WORDS)
        return error_set(
            error, EINVAL,
            "the arguments of %s take more than %d bytes of the stack; name a function "
            "that it calls",
            function->name, MOST_STACK_WORDS * WORD);

    int source_result = read_as(&source, AS_IN_SOURCE);
    bool is_source_right = source_result == 0 && !source.is_unchecked;
    bool is_whole = is_source_right && function->argument_count == prototype->count;
    bool are_registers_right = !is_whole && read_as(&registers, AS_IN_REGISTERS) == 0;
    if (!is_source_right && !are_registers_right) {
        *error = source_result < 0 ? source.error : registers.error;
        return -EINVAL;
    }
    if (is_source_right && are_registers_right && !registers.is_unchecked &&
        memcmp(&source.signature, &registers.signature, sizeof *signature) != 0)
        return error_set(error, EINVAL,
                         "the arguments of %s can be counted in two ways, since not each takes one "
                         "integer register; list all %u as its source does",
                         function->name, prototype->count);

    *signature = is_source_right ? source.signature : registers.signature;
    if (!prototype->is_incomplete && prototype->stack_words == 0)
        signature->stack_words = 0;
    *is_checked = is_source_right || !registers.is_unchecked;
    return 0;
}
