// What a program's file tells of whether the malloc shim can be loaded into it.
#pragma once

enum executable_kind {
    EXECUTABLE_ORDINARY,
    EXECUTABLE_UNKNOWN, // the file is gone, or we may not read it
    EXECUTABLE_STATIC,
    EXECUTABLE_32_BIT,
    EXECUTABLE_FOREIGN,    // for another processor
    EXECUTABLE_PRIVILEGED, // setuid, setgid or with capabilities
};

// A script is of its interpreter's kind.
enum executable_kind executable_inspect(const char *path);
