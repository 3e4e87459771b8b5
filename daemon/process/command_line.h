// What may be kept of a command line by default. Arguments hold passwords, and profiles are shared.
#pragma once

#include "common/text.h"

struct command_line {
    const char *words; // as in /proc/PID/cmdline, with one more NUL at words[size]
    size_t size;
    const char *name;       // the kernel's name for the process
    const char *executable; // without its folder; empty if unknown
};

// Adds the program's name and, for an interpreter, its script's: "python3 app.py", "java -jar
// shop.jar". A word that could be anything else is left out.
void command_line_name_program(const struct command_line *line, struct text *program);
