#include "common/text.h"

void text_add(struct text *text, const char *more)
{
    while (*more && text->length + 1 < text->size)
        text->buffer[text->length++] = *more++;
    text->buffer[text->length] = '\0';
    text->is_cut |= *more != '\0';
}

void text_add_number(struct text *text, uint64_t number, unsigned base)
{
    char digits[24] = "";
    char *first = &digits[sizeof digits - 1];

    do {
        *--first = "0123456789abcdef"[number % base];
        number /= base;
    } while (number);
    text_add(text, first);
}

// Takes one byte of a glob, with the backslash that may be before it. Stays put at the end.
static unsigned char take_byte(const char **glob)
{
    *glob += **glob == '\\';
    return **glob ? (unsigned char)*(*glob)++ : '\0';
}

// `set` follows a [. Returns what follows its ], or NULL if there is none.
static const char *search_set(const char *set, unsigned char byte, bool *is_member)
{
    bool is_negated = *set == '!' || *set == '^';

    set += is_negated;
    *is_member = is_negated;
    do {
        unsigned char low = take_byte(&set);
        unsigned char high = low;
        if (set[0] == '-' && set[1] != ']') {
            set++;
            high = take_byte(&set);
        }
        if (!high)
            return NULL;
        if (low <= byte && byte <= high)
            *is_member = !is_negated;
    } while (*set != ']');
    return set + 1;
}

// If the glob's first element, which is no star, matches the byte, returns the rest of the glob.
static const char *match_byte(const char *glob, char byte, bool has_sets)
{
    if (*glob == '?')
        return glob + 1;
    if (!has_sets)
        return *glob == byte ? glob + 1 : NULL;

    bool is_member;
    const char *rest = *glob == '[' ? search_set(glob + 1, (unsigned char)byte, &is_member) : NULL;
    if (rest)
        return is_member ? rest : NULL;
    return take_byte(&glob) == (unsigned char)byte ? glob : NULL;
}

// Every other element matches exactly one byte, so only the latest star ever needs to take more.
static bool match_name(const char *glob, const char *name, bool has_sets)
{
    const char *after_star = NULL;
    const char *retry = NULL;

    while (*name) {
        if (*glob == '*') {
            after_star = ++glob;
            retry = name;
        } else if ((glob = match_byte(glob, *name, has_sets))) {
            name++;
        } else if (after_star) {
            glob = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }

    while (*glob == '*')
        glob++;
    return !*glob;
}

bool text_matches(const char *glob, const char *name)
{
    return match_name(glob, name, false) || match_name(glob, name, true);
}
