#include "daemon/archive/distribution.h"

#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"

enum { LONGEST_FILE = 4096, LONGEST_VALUE = 64 };

// `key` starts with a newline, as the text does.
static void add_value(char **words, const char *text, const char *key)
{
    const char *value = strstr(text, key);
    if (!value)
        return;

    value += strlen(key);
    value += strspn(value, "\"'");
    size_t length = strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789._- ");
    if (length && length <= LONGEST_VALUE)
        phrase_add(words, " ", "%.*s", (int)length, value);
}

uint32_t distribution_read(const struct client_root *root, struct profile *profile)
{
    char text[1 + LONGEST_FILE + 1] = "\n";
    int fd = client_root_open_file(root, "/etc/os-release", 0);

    if (fd < 0)
        fd = client_root_open_file(root, "/usr/lib/os-release", 0);
    if (fd < 0)
        return 0;
    ssize_t size = read(fd, text + 1, LONGEST_FILE);
    close(fd);
    if (size <= 0)
        return 0;

    char *words = memory_copy_text("");
    add_value(&words, text, "\nID=");
    add_value(&words, text, "\nID_LIKE=");
    uint32_t string = profile_string(profile, words);
    free(words);
    return string;
}
