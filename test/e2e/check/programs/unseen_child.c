// Ends at once, with status 7 if its one argument is `word`.
#include <string.h>

int main(int argc, char **argv)
{
    return argc == 2 && strcmp(argv[1], "word") == 0 ? 7 : 0;
}
