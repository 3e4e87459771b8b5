#include "daemon/base/escape.h"

#include <locale.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <wchar.h>

#include "daemon/base/memory.h"

struct character {
    uint32_t code; // or the byte, if it is not valid
    size_t size;
    bool is_valid;
};

struct extent {
    size_t bytes, columns;
};

static locale_t utf8_locale;

static struct character decode(const char *text)
{
    static const uint32_t least_code[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    struct character lone = {bytes[0], 1, bytes[0] < 0x80};

    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return lone;

    size_t size = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return lone;
        code = code << 6 | (bytes[i] & 0x3f);
    }

    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    if (code < least_code[size] || code > 0x10ffff || is_surrogate)
        return lone;
    return (struct character){code, size, true};
}

// Besides C0 and C1: line separators, what reorders the text around it, and what XML forbids.
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

static bool is_syntax(enum escape language, uint32_t code)
{
    switch (language) {
    case ESCAPE_FOLDED:
        return code == ';';
    case ESCAPE_MARKUP:
        return code == '<' || code == '>' || code == '&' || code == '"' || code == '\'';
    case ESCAPE_JSON:
        return code == '<' || code == '"' || code == '\\';
    default:
        return false;
    }
}

static void write_escaped(FILE *stream, enum escape language, struct character character)
{
    if (language == ESCAPE_JSON)
        fprintf(stream, "\\u%04x", character.is_valid ? character.code : 0xfffd);
    else if (!character.is_valid || is_control(character.code))
        fprintf(stream, character.size == 1 ? "\\x%02x" : "\\u%04x", character.code);
    else if (language == ESCAPE_MARKUP)
        fprintf(stream, "&#%u;", character.code);
    else
        fputc(':', stream);
}

static void load_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

// Output is UTF-8 whatever the user's locale. A character that the tables lack takes one column.
static size_t columns_of(struct character character)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (!character.is_valid || is_control(character.code))
        return strlen(character.size == 1 ? "\\x1b" : "\\u202e");
    if (character.size == 1)
        return 1;

    pthread_once(&once, load_locale);
    locale_t previous = uselocale(utf8_locale);
    int columns = wcwidth((wchar_t)character.code);
    uselocale(previous);
    return columns < 0 ? 1 : (size_t)columns;
}

static struct extent fit(const char *text, size_t limit)
{
    struct extent extent = {0};

    while (text[extent.bytes]) {
        struct character character = decode(text + extent.bytes);
        size_t columns = extent.columns + columns_of(character);
        if (columns > limit)
            break;
        extent = (struct extent){extent.bytes + character.size, columns};
    }
    return extent;
}

size_t escape_width(const char *text)
{
    return fit(text, SIZE_MAX).columns;
}

size_t escape_fitting(const char *text, size_t limit)
{
    return fit(text, limit).bytes;
}

static void write_until(FILE *stream, enum escape language, const char *text, const char *end)
{
    const char *unwritten = text;

    while (text < end) {
        struct character character = decode(text);
        if (!character.is_valid || is_control(character.code) ||
            is_syntax(language, character.code)) {
            fwrite(unwritten, 1, (size_t)(text - unwritten), stream);
            write_escaped(stream, language, character);
            unwritten = text + character.size;
        }
        text += character.size;
    }
    fwrite(unwritten, 1, (size_t)(text - unwritten), stream);
}

size_t escape_write_clipped(FILE *stream, enum escape language, const char *text, size_t limit)
{
    struct extent shown = fit(text, limit);
    bool is_clipped = text[shown.bytes] && limit > 0;

    if (is_clipped)
        shown = fit(text, limit - 1);
    write_until(stream, language, text, text + shown.bytes);
    fputs(is_clipped ? "…" : "", stream);
    return shown.columns + is_clipped;
}

char *escape_keep_end(const char *text, size_t limit)
{
    size_t width = escape_width(text);

    if (width <= limit || limit == 0)
        return memory_copy_text(limit ? text : "");
    while (width >= limit) {
        struct character character = decode(text);
        width -= columns_of(character);
        text += character.size;
    }
    return memory_format("…%s", text);
}

void escape_write(FILE *stream, enum escape language, const char *text)
{
    write_until(stream, language, text, text + strlen(text));
}

char *escape_copy(enum escape language, const char *text)
{
    struct memory_stream escaped;

    escape_write(memory_stream_open(&escaped), language, text);
    memory_stream_close(&escaped);
    return escaped.bytes;
}
