#include "daemon/symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/memory.h"

enum { LONGEST_NAME = 16384 };

struct output {
    char text[LONGEST_NAME];
    size_t length;
    jmp_buf overflow;
};

typedef int demangler(const char *symbol, int options, demangle_callbackref write, void *output);

bool demangle_is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

// Each of these returns the length of what is left, which is `length` if there is no such suffix.
static size_t without_number(const char *symbol, size_t length)
{
    size_t digits = length;
    while (digits > 0 && symbol[digits - 1] >= '0' && symbol[digits - 1] <= '9')
        digits--;
    return digits > 1 && digits < length && symbol[digits - 1] == '.' ? digits - 1 : length;
}

static size_t without_clone_word(const char *symbol, size_t length)
{
    static const char *const words[] = {
        ".cold",       ".constprop", ".isra",   ".part",        ".lto_priv",
        ".localalias", ".llvm",      ".__uniq", ".specialized", ".warm",
    };

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        size_t size = strlen(words[i]);
        if (size < length && memcmp(symbol + length - size, words[i], size) == 0)
            return length - size;
    }
    return length;
}

size_t demangle_stem_length(const char *symbol)
{
    size_t length = strcspn(symbol, "@");

    for (;;) {
        size_t unnumbered = without_number(symbol, length);
        size_t stem = without_clone_word(symbol, unnumbered);
        if (stem != unnumbered) {
            length = stem;
            continue;
        }

        // A bare number tells apart static functions of one name, except in languages whose names
        // have dots of their own, such as Go's "main.init.0".
        bool is_dotted = !demangle_is_mangled(symbol) && memchr(symbol, '.', unnumbered);
        return is_dotted ? length : unnumbered;
    }
}

static void write_piece(const char *piece, size_t length, void *opaque)
{
    struct output *output = opaque;

    // Back references let a short symbol expand exponentially, and this is the only way to stop.
    if (length >= sizeof output->text - output->length)
        longjmp(output->overflow, 1);

    memcpy(output->text + output->length, piece, length);
    output->length += length;
    output->text[output->length] = '\0';
}

static bool try_demangler(demangler *run, const char *symbol, struct output *output)
{
    output->length = 0;
    if (setjmp(output->overflow))
        return false;
    return run(symbol, DMGL_PARAMS | DMGL_ANSI, write_piece, output) && output->length > 0;
}

char *demangle(const char *symbol)
{
    char *stem = memory_copy_text(symbol);
    stem[demangle_stem_length(symbol)] = '\0';

    // Rust goes first because its older symbols are valid C++ symbols too.
    struct output output;
    if (!try_demangler(rust_demangle_callback, stem, &output) &&
        !try_demangler(cplus_demangle_v3_callback, stem, &output))
        return stem;

    free(stem);
    return memory_copy_text(output.text);
}
