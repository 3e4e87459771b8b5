// Embeds Python, and runs each argument in a new life of the interpreter.
#include <stddef.h>

void Py_Initialize(void);
int PyRun_SimpleStringFlags(const char *code, void *flags);
int Py_FinalizeEx(void);

int main(int count, char **arguments)
{
    for (int i = 1; i < count; i++) {
        Py_Initialize();
        if (PyRun_SimpleStringFlags(arguments[i], NULL) != 0 || Py_FinalizeEx() != 0)
            return 1;
    }
    return 0;
}
