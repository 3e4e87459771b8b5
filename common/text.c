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

bool text_matches(const char *glob, const char *name)
{
    const char *after_star = NULL;
    const char *retry = NULL;

    while (*name) {
        if (*glob == '*') {
            after_star = ++glob;
            retry = name;
        } else if (*glob == '?' || *glob == *name) {
            glob++;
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
