// How the tools report failure. A function that can fail returns 0 or a negative errno, and fills
// in a `struct error` with one line for a person: the thing, the cause and the way out.
#pragma once

struct error {
    char text[1024];
};

// Sets the text and returns -code, so that a caller can `return error_set(...)`.
// "%m" in the format stands for the description of `code`.
__attribute__((format(printf, 3, 4))) int error_set(struct error *error, int code,
                                                    const char *format, ...);

// The analyser does not look into variadic functions, and would take a failure for a success.
#ifdef __clang_analyzer__
#define error_set(...)          \
    ({                          \
        error_set(__VA_ARGS__); \
        -1;                     \
    })
#endif

// Writes "PROGRAM: text" as one line of standard error, with control characters made visible.
__attribute__((format(printf, 1, 2))) void error_print(const char *format, ...);
