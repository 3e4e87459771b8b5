// Makes as many tags as it is told to, and allocates under the last.
#include <heaptap/heaptap.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    heaptap_tag tag = 0;
    char name[16];

    for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i > 0; i--) {
        snprintf(name, sizeof name, "%ld", i);
        tag = heaptap_tag_named(name);
    }
    heaptap_set_tag(tag);

    void *volatile block = malloc(100);
    free(block);
    return 0;
}
