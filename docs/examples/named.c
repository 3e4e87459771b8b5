// Named allocation: an index that grows, and the words that it holds. See docs/named-allocation.md.
#include <heaptap/named.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    char **index = NULL;

    heaptap_named_init(NULL);
    for (int i = 1; i < argc; i++) {
        char **grown = heaptap_named_realloc(index, (size_t)i * sizeof *index, "index");
        if (!grown)
            exit(1);
        index = grown;
        index[i - 1] = heaptap_named_strdup(argv[i], "word");
    }

    heaptap_named_free(index); // but not the words
    heaptap_named_cleanup();
}
