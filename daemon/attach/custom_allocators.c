// The syntax of --allocator.
#include "daemon/attach/custom_allocators.h"

#include <errno.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/text_file.h"

#define EXAMPLE "'pool=pool_take(_,size),pool_give(_,block)'"

// Cuts `*rest` at the first comma outside brackets, since C++ names have commas of their own.
// `*rest` becomes NULL after the last item.
static char *next_item(char **rest)
{
    char *item = *rest;
    char *end = item;

    for (int depth = 0; *end && (*end != ',' || depth > 0); end++)
        depth += (strchr("(<", *end) != NULL) - (depth > 0 && strchr(")>", *end));
    *rest = *end ? end + 1 : NULL;
    *end = '\0';
    return text_file_trim(item);
}

static bool has_paired_parentheses(const char *text)
{
    int depth = 0;

    for (; *text && depth >= 0; text++)
        depth += (*text == '(') - (*text == ')');
    return depth == 0;
}

static int parse_argument(struct custom_function *function, const char *word, struct error *error)
{
    struct hook_signature *signature = &function->signature;
    uint8_t *number = strcmp(word, "size") == 0    ? &signature->size
                      : strcmp(word, "count") == 0 ? &signature->count
                      : strcmp(word, "block") == 0 ? &signature->block
                                                   : NULL;

    if (++function->argument_count > MOST_HOOK_ARGUMENTS)
        return error_set(
            error, EINVAL,
            "%s has more than %d arguments; leave out those after the last that matters",
            function->name, MOST_HOOK_ARGUMENTS);
    if (!number && strcmp(word, "_") != 0)
        return error_set(error, EINVAL,
                         "argument %d of %s is '%s', and must be size, count, block or _",
                         function->argument_count, function->name, word);
    if (number && *number)
        return error_set(error, EINVAL, "%s has two arguments called %s; %s", function->name, word,
                         number == &signature->size ? "if they are multiplied, call one count"
                                                    : "write _ for one");
    if (number)
        *number = function->argument_count;
    return 0;
}

static int parse_arguments(struct custom_function *function, char *rest, struct error *error)
{
    struct hook_signature *signature = &function->signature;

    for (rest = *rest ? rest : NULL; rest;)
        if (parse_argument(function, next_item(&rest), error) < 0)
            return -EINVAL;

    if (signature->count && !signature->size)
        return error_set(error, EINVAL, "%s has a count but no size; to count units, call it size",
                         function->name);
    if (!signature->size && !signature->block)
        return error_set(error, EINVAL,
                         "%s needs a size if it allocates, or a block if it frees, as in " EXAMPLE,
                         function->name);
    signature->stack_words = MOST_STACK_WORDS; // unless the DWARF shows that it has none
    signature->shape = !signature->block  ? SHAPE_ALLOCATE
                       : !signature->size ? SHAPE_FREE
                                          : SHAPE_REALLOCATE;
    return 0;
}

static void parse_name(struct custom_function *function, char *text)
{
    char *colon = strchr(text, ':');

    if (colon && colon[1] != ':' && !memchr(text, '[', (size_t)(colon - text))) { // not [abi:cxx11]
        *colon = '\0';
        function->place = memory_copy_text(text_file_trim(text));
        text = colon + 1;
    }
    function->name = memory_copy_text(text_file_trim(text));
}

static bool is_same_function(const struct custom_function *left,
                             const struct custom_function *right)
{
    return strcmp(left->name, right->name) == 0 &&
           (!left->place || !right->place || strcmp(left->place, right->place) == 0);
}

// The arguments are in the last parentheses. Any before those are part of a C++ name.
static int add_function(struct custom_allocators *allocators, char *text, struct error *error)
{
    char *open = strrchr(text, '(');
    char *close = strrchr(text, ')');

    if (!*text)
        return error_set(error, EINVAL, "a function is missing; write it as in " EXAMPLE);
    if (!has_paired_parentheses(text))
        return error_set(error, EINVAL, "the parentheses of '%s' are not in pairs", text);
    if (!open || close[1])
        return error_set(error, EINVAL, "'%s' must end with its arguments, as in " EXAMPLE, text);
    if (allocators->functions.count == MOST_HOOKS)
        return error_set(error, EINVAL, "at most %d functions can be hooked", MOST_HOOKS);

    struct custom_function *function = array_push(&allocators->functions);
    function->heap = (uint8_t)(allocators->heaps.count - 1);
    *open = *close = '\0';
    parse_name(function, text);
    if (!*function->name)
        return error_set(error, EINVAL, "'(%s)' needs a function's name before it", open + 1);
    if (strstr(function->name, "size)") || strstr(function->name, "block)"))
        return error_set(error, EINVAL, "'%s' lacks a comma between two functions", function->name);

    array_for_each (other, &allocators->functions)
        if (other != function && is_same_function(other, function))
            return error_set(error, EINVAL, "%s is given twice, and can have only one meaning",
                             function->name);
    return parse_arguments(function, text_file_trim(open + 1), error);
}

static int add_heap(struct custom_allocators *allocators, const char *name, struct error *error)
{
    if (strlen(name) >= HEAP_NAME_SIZE)
        return error_set(error, EINVAL, "the heap name '%s' has more than %d bytes", name,
                         HEAP_NAME_SIZE - 1);
    if (strcmp(name, "libc.malloc") == 0 || strcmp(name, "mmap") == 0)
        return error_set(error, EINVAL, "%s is one of heaptap's own heaps; choose another name",
                         name);
    array_for_each (heap, &allocators->heaps)
        if (strcmp(heap->name, name) == 0)
            return error_set(error, EINVAL,
                             "the heap %s is given twice; list all its functions in one option",
                             name);
    if (allocators->heaps.count == MOST_HOOKED_HEAPS)
        return error_set(error, EINVAL, "the option may be given %d times", MOST_HOOKED_HEAPS);

    array_push(&allocators->heaps)->name = memory_copy_text(name);
    return 0;
}

static int add_functions(struct custom_allocators *allocators, char *rest, struct error *error)
{
    struct custom_heap *heap = &allocators->heaps.items[allocators->heaps.count - 1];
    unsigned shapes = 0;

    while (rest) {
        if (add_function(allocators, next_item(&rest), error) < 0)
            return -EINVAL;
        shapes |=
            1U << allocators->functions.items[allocators->functions.count - 1].signature.shape;
    }
    heap->has_frees = hook_shapes_can_free(shapes);
    if (shapes == 1U << SHAPE_FREE)
        return error_set(error, EINVAL,
                         "no function of the heap %s allocates; add one that has a size",
                         heap->name);
    return 0;
}

int custom_allocators_parse(void *field, const char *value, struct error *error)
{
    char *text = memory_copy_text(value);
    char *equals = text + strcspn(text, "=(");
    bool has_equals = *equals == '=';

    *equals = '\0';
    const char *heap = text_file_trim(text);
    int result = has_equals && *heap
                     ? add_heap(field, heap, error)
                     : error_set(error, EINVAL,
                                 "'%s' must start with a name for the heap, as in " EXAMPLE, value);
    if (result == 0)
        result = add_functions(field, equals + 1, error);
    free(text);
    return result;
}

void custom_allocators_free(struct custom_allocators *allocators)
{
    array_for_each (heap, &allocators->heaps)
        free(heap->name);
    array_for_each (function, &allocators->functions) {
        free(function->name);
        free(function->place);
    }
    array_free(&allocators->heaps);
    array_free(&allocators->functions);
}
