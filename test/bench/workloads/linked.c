// linked list|tree ordered|shuffled BLOCKS: links that many blocks of 56 bytes, in the order
// of their addresses or at random. It loses one more, and waits for its input to end.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node {
    struct node *links[2];
    uint64_t data[5];
};

static struct node *volatile root;

static void shuffle(struct node **nodes, size_t count)
{
    uint64_t state = 1;

    for (size_t left = count; left > 1; left--) {
        state = state * 6364136223846793005 + 1442695040888963407;
        struct node **picked = &nodes[(state >> 32) % left], *last = nodes[left - 1];
        nodes[left - 1] = *picked;
        *picked = last;
    }
}

static __attribute__((noinline)) void lose_block(void)
{
    root = calloc(1, 100000);
    root = NULL;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;

    size_t count = strtoul(argv[3], NULL, 10), width = strcmp(argv[1], "tree") == 0 ? 2 : 1;
    lose_block();
    struct node **nodes = calloc(count, sizeof(struct node *));
    for (size_t i = 0; i < count; i++)
        nodes[i] = calloc(1, sizeof **nodes);
    if (strcmp(argv[2], "shuffled") == 0)
        shuffle(nodes, count);
    for (size_t i = 1; i < count; i++)
        nodes[(i - 1) / width]->links[(i - 1) % width] = nodes[i];
    root = nodes[0];
    explicit_bzero(nodes, count * sizeof(struct node *));
    free(nodes);

    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
