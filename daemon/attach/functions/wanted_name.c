#include "daemon/attach/functions/wanted_name.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/analysis/select/function_name.h"
#include "daemon/base/memory.h"
#include "daemon/symbols/demangle.h"

enum { LONGEST_COMPARED = 128, FAR = 1000, TELLING_LETTERS = 3 };

static const char *last_component(const char *name)
{
    const char *colon = strrchr(name, ':');
    return colon ? colon + 1 : name;
}

// Rust's "<Type<T> as Trait>::method::<U>" becomes "Type::method". The caller frees it.
static char *shorten(const char *name)
{
    if (name[0] != '<')
        return function_name_shorten(name);

    char *text = memory_copy_text(name);
    char *end = text;
    int depth = 0;
    bool is_in_trait = false;
    for (const char *next = name + 1; *next; next++) {
        bool is_closing = *next == '>' && next[-1] != '-';
        depth += *next == '<' || strncmp(next, "::<", strlen("::<")) == 0;
        next += strncmp(next, "::<", strlen("::<")) == 0 ? strlen("::") : 0;
        is_in_trait |= depth == 0 && strncmp(next, " as ", strlen(" as ")) == 0;
        if (depth == 0 && !is_in_trait && !is_closing)
            *end++ = *next;
        is_in_trait &= depth > 0 || !is_closing;
        depth -= depth > 0 && is_closing;
    }
    *end = '\0';
    return text;
}

struct wanted_name wanted_name_create(const char *text)
{
    char *shortened = shorten(text);
    const char *last = last_component(shortened);
    int length = 0;

    // An operator is mangled as a code.
    while (!strstr(text, "operator") &&
           (isalnum((unsigned char)last[length]) || last[length] == '_'))
        length++;
    struct wanted_name name = {text, memory_format("%.*s", length, last)};
    free(shortened);
    return name;
}

void wanted_name_free(struct wanted_name *name)
{
    free(name->identifier);
    for (size_t i = 0; i < MOST_NEAR_NAMES; i++)
        free(name->near[i].text);
}

// What follows `start` in `text`, whatever spaces either has; or NULL.
static const char *skip_start(const char *text, const char *start)
{
    for (;; text++, start++) {
        text += strspn(text, " ");
        start += strspn(start, " ");
        if (!*start)
            return text;
        if (*text != *start)
            return NULL;
    }
}

static bool matches_demangled(const struct wanted_name *name, const char *symbol)
{
    char *whole = demangle(symbol);
    char *shortened = shorten(whole);
    const char *rest = skip_start(whole, name->text);
    const char *short_rest = skip_start(shortened, name->text);

    // What has a scope after its parameters is declared inside the function, as a lambda is.
    bool matches = (rest && (!*rest || (*rest == '(' && !strstr(rest, ")::")))) ||
                   (short_rest && !*short_rest);
    free(shortened);
    free(whole);
    return matches;
}

static bool has_suffix(const char *symbol, const char *word)
{
    return strstr(symbol + demangle_stem_length(symbol), word);
}

bool wanted_name_is_clone(const char *symbol)
{
    // Dots in a mangled name begin a suffix that is new to us, but for the pairs in Rust's.
    bool has_other_suffix = demangle_is_mangled(symbol) && !strstr(symbol, "..") &&
                            memchr(symbol, '.', demangle_stem_length(symbol));

    return has_other_suffix || has_suffix(symbol, ".constprop") || has_suffix(symbol, ".isra") ||
           has_suffix(symbol, ".part") || has_suffix(symbol, ".specialized");
}

enum name_match wanted_name_match(const struct wanted_name *name, const char *symbol)
{
    size_t length = strlen(name->text);
    bool starts_so = strncmp(symbol, name->text, length) == 0;
    bool may_match = demangle_is_mangled(symbol) && strstr(symbol, name->identifier);

    // Nothing calls a cold part, or a warm one from BOLT: its function jumps there.
    if ((!starts_so && !may_match) || has_suffix(symbol, ".cold") || has_suffix(symbol, ".warm"))
        return MATCH_NONE;
    if (starts_so && !symbol[length])
        return MATCH_FUNCTION;
    if ((starts_so && demangle_stem_length(symbol) == length) ||
        (may_match && matches_demangled(name, symbol)))
        return wanted_name_is_clone(symbol) ? MATCH_CLONE : MATCH_FUNCTION;
    return MATCH_NONE;
}

// Levenshtein's, whatever the case; or FAR if it is more than `limit`.
static unsigned edit_distance(const char *left, const char *right, unsigned limit)
{
    size_t height = strlen(left), width = strlen(right);
    unsigned row[LONGEST_COMPARED + 1];

    if (width > LONGEST_COMPARED || height > width + limit || width > height + limit)
        return FAR;
    for (unsigned j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; i < height; i++) {
        unsigned diagonal = row[0]++;
        for (size_t j = 0; j < width; j++) {
            unsigned changed =
                diagonal + (tolower((unsigned char)left[i]) != tolower((unsigned char)right[j]));
            unsigned skipped = 1 + (row[j] < row[j + 1] ? row[j] : row[j + 1]);
            diagonal = row[j + 1];
            row[j + 1] = changed < skipped ? changed : skipped;
        }
    }
    return row[width] <= limit ? row[width] : FAR;
}

// A missing scope is the likeliest slip. A missing prefix or suffix comes between one typo and two.
static unsigned distance_from(const struct wanted_name *name, const char *other)
{
    enum { OTHER_SCOPE = 1, TYPO = 2, PART = 3 };
    unsigned limit = 1 + (unsigned)strlen(last_component(name->text)) / 4;
    unsigned typos = edit_distance(name->text, other, limit);

    if (*name->identifier && strcmp(last_component(other), name->identifier) == 0)
        return strstr(other, name->text) ? 0 : OTHER_SCOPE;
    if (typos > 1 && strlen(name->text) > TELLING_LETTERS && strstr(other, name->text))
        return PART;
    return typos == FAR ? FAR : typos * TYPO;
}

// Demangling every symbol of a large program would take seconds.
static bool is_worth_demangling(const struct wanted_name *name, const char *symbol)
{
    size_t length = strlen(name->identifier);
    size_t part = length < TELLING_LETTERS ? length : (length + 1) / 2;

    return memmem(symbol, strlen(symbol), name->identifier, part) ||
           strstr(symbol, name->identifier + length - part);
}

void wanted_name_consider(struct wanted_name *name, const char *symbol)
{
    if (demangle_is_mangled(symbol) && !is_worth_demangling(name, symbol))
        return;

    char *whole = demangle(symbol);
    struct near_name candidate = {shorten(whole)};
    candidate.distance = distance_from(name, candidate.text);
    free(whole);

    for (size_t i = 0; i < MOST_NEAR_NAMES && candidate.text && candidate.distance != FAR; i++) {
        struct near_name kept = name->near[i];
        if (kept.text && strcmp(kept.text, candidate.text) == 0)
            break;
        if (!kept.text || candidate.distance < kept.distance) {
            name->near[i] = candidate;
            candidate = kept;
        }
    }
    free(candidate.text);
}
