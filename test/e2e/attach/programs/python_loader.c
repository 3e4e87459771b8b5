// python_loader LIBRARY global|local
//
// Loads an interpreter and answers each line. Only for "run CODE" does it start the interpreter, to
// run that and then life(), and shut it down.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int live_once(void *library, const char *code)
{
    void (*initialize)(void) = dlsym(library, "Py_Initialize");
    int (*run)(const char *, void *) = dlsym(library, "PyRun_SimpleStringFlags");
    int (*finalize)(void) = dlsym(library, "Py_FinalizeEx");

    initialize();
    return run(code, NULL) != 0 || run("life()", NULL) != 0 || finalize() != 0;
}

int main(int count, char **arguments)
{
    int scope = count > 2 && strcmp(arguments[2], "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL;
    void *library = dlopen(arguments[1], RTLD_NOW | scope);
    char line[256];

    if (!library)
        return 1;
    while (puts("ready"), fflush(stdout), fgets(line, sizeof line, stdin)) {
        char *volatile block = malloc(1);
        free(block);
        if (strncmp(line, "run ", 4) == 0 && live_once(library, line + 4) != 0)
            return 1;
    }
    return 0;
}
