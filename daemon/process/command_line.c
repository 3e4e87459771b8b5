#include "daemon/process/command_line.h"

#include <stdio.h>
#include <string.h>

#include "daemon/base/memory.h"

// The options that may stand between an interpreter and its script. Any other option ends the
// search, since the next word may be its value, or an argument of the code that it gives.
struct interpreter {
    const char *names; // globs, like `whole` and `paired`, with a space after each

    // Options of one letter, several of which may share a word.
    const char *flags;
    const char *joined;    // the rest of the word is the value
    const char *separate;  // as the last letter, the next word is the value
    const char *selecting; // the value is the script

    // Options that are a word.
    const char *whole;  // any value is in the word
    const char *paired; // the next word is the value
    const char *entry;  // the next word is the script
};

static const struct interpreter INTERPRETERS[] = {
    {"python python[23] python[23].* pypy pypy3 pypy3.* ", .flags = "bBdEiIOPqRsStuvx",
     .joined = "WX", .separate = "WX", .selecting = "m"},
    {"sh ash bash dash ksh ksh93 mksh zsh ", .flags = "aeflnuvxE", .separate = "o",
     .whole = "--login --noprofile --norc --posix "},
    {"perl perl5* ", .flags = "alnpstwTW", .joined = "IMm", .separate = "I"},
    {"ruby ruby[0-9].* ", .flags = "adlnpsvwS", .joined = "CEIr", .separate = "CEIr",
     .whole = "-W -W[012] -W:* --jit --yjit --disable[-=]* --enable[-=]* "},
    {"node nodejs ",
     .whole = "--max[-_]*=* --stack-size=* --no-* --expose[-_]gc --enable-source-maps --inspect "
              "--inspect=* --trace-warnings --require=* --import=* --env-file=* ",
     .paired = "-r --require --import "},
    {"php php[0-9] php[0-9].* ", .flags = "nq", .joined = "cd", .separate = "cd", .selecting = "f"},
    {"lua lua5* luajit ", .flags = "EWiv", .joined = "l", .separate = "l"},
    {"java ",
     .whole = "-D* -X* -[de]a -[de]a:* -server -client -verbose -verbose:* -javaagent:* "
              "-agentlib:* -agentpath:* --add-*=* --enable-*=* --enable-preview --*-path=* ",
     .paired = "-cp -classpath --class-path -p --module-path --add-exports --add-modules "
               "--add-opens --add-reads ",
     .entry = "-jar -m --module "},
    {"csh tcsh fish tclsh tclsh[0-9]* julia ocaml ocamlrun "},
};

// No ordinary file's name has these, but titles, code, settings and URLs do.
static const char NOT_IN_NAMES[] = " \t\n:=;'\"$";

static bool is_listed(const char *globs, const char *word)
{
    for (const char *end; globs && (end = strchr(globs, ' ')); globs = end + 1) {
        char glob[32];
        snprintf(glob, sizeof glob, "%.*s", (int)(end - globs), globs);
        if (text_matches(glob, word))
            return true;
    }
    return false;
}

static bool has_letter(const char *letters, char letter)
{
    return letters && letter && strchr(letters, letter);
}

static const struct interpreter *find_interpreter(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(INTERPRETERS) && !strpbrk(name, NOT_IN_NAMES); i++)
        if (is_listed(INTERPRETERS[i].names, name))
            return &INTERPRETERS[i];
    return NULL;
}

// The empty word follows the last.
static const char *word_after(const struct command_line *line, const char *word)
{
    const char *end = word + strlen(word);
    return end < line->words + line->size ? end + 1 : end;
}

// `option` is the one that introduced it, or empty.
static void add_script(struct text *program, const char *option, const char *script)
{
    if (strchr("-+@", script[0]) || strpbrk(script, NOT_IN_NAMES))
        return;
    text_add(program, option[0] ? " " : "");
    text_add(program, option);
    text_add(program, " ");
    text_add(program, script);
}

static void find_script(const struct command_line *line, const struct interpreter *interpreter,
                        struct text *program)
{
    const char *word = word_after(line, line->words);

    for (; word[0] == '-'; word = word_after(line, word)) {
        const char *next = word_after(line, word);
        const char *letter = word + 1;
        while (has_letter(interpreter->flags, *letter))
            letter++;

        if (is_listed(interpreter->entry, word)) {
            add_script(program, word, next);
            return;
        }
        if (has_letter(interpreter->selecting, *letter)) {
            add_script(program, (char[]){'-', *letter, '\0'}, letter[1] ? letter + 1 : next);
            return;
        }

        bool is_only_flags = word[1] && !*letter;
        bool has_joined_value = has_letter(interpreter->joined, *letter) && letter[1];
        if (is_listed(interpreter->paired, word) ||
            (has_letter(interpreter->separate, *letter) && !letter[1]))
            word = next;
        else if (!is_only_flags && !has_joined_value && !is_listed(interpreter->whole, word))
            return;
    }
    add_script(program, "", word);
}

// The first word is whatever the parent or the program put there, so it needs confirming.
static bool is_program(const struct command_line *line, const char *name)
{
    return name[0] && !strpbrk(name, NOT_IN_NAMES) &&
           (strcmp(name, line->name) == 0 || strcmp(name, line->executable) == 0 ||
            find_interpreter(name));
}

// A program may overwrite its words with a title, such as "postgres: alice shop 10.0.0.7".
void command_line_name_program(const struct command_line *line, struct text *program)
{
    const char *first = line->words;
    const char *name = basename(first);
    char start[256];

    snprintf(start, sizeof start, "%.*s", (int)strcspn(first, NOT_IN_NAMES), first);
    if (is_program(line, basename(start)))
        text_add(program, start);
    else if (is_program(line, name))
        text_add(program, name);
    else
        text_add(program, line->executable[0] ? line->executable : line->name);

    const struct interpreter *interpreter = find_interpreter(name);
    if (interpreter)
        find_script(line, interpreter, program);
}
