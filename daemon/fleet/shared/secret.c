#include "daemon/fleet/shared/secret.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\n"

int option_secret(void *field, const char *value, struct error *error)
{
    struct secret *secret = field;
    FILE *file = fopen(value, "re");
    if (!file)
        return error_set(error, errno, "cannot read %s: %m", value);

    *secret = (struct secret){0};
    size_t size = fread(secret->text, 1, SECRET_SIZE, file);
    int code = ferror(file) ? errno : 0;
    fclose(file);
    if (code)
        return error_set(error, code, "cannot read %s: %m", value);
    if (size == SECRET_SIZE)
        return error_set(error, EINVAL, "%s must have fewer than %d bytes", value, SECRET_SIZE);

    while (size > 0 && strchr(BLANKS, secret->text[size - 1]))
        secret->text[--size] = '\0';
    size_t start = strncmp(secret->text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0
                       ? strlen(BYTE_ORDER_MARK)
                       : 0;
    start += strspn(secret->text + start, BLANKS);
    size -= start;
    memmove(secret->text, secret->text + start, size);
    memset(secret->text + size, 0, start);

    bool is_one_line = size > 0;
    for (size_t i = 0; i < size; i++)
        is_one_line &= secret->text[i] >= ' ' && secret->text[i] <= '~';
    if (!is_one_line)
        return error_set(error, EINVAL, "%s must hold one line of ASCII, which is the secret",
                         value);
    return 0;
}

bool secret_matches(const struct secret *secret, const char *guess)
{
    struct secret padded = {0};
    volatile unsigned char difference = strlen(guess) >= SECRET_SIZE;

    memcpy(padded.text, guess, strnlen(guess, SECRET_SIZE));
    for (size_t i = 0; i < SECRET_SIZE; i++)
        difference |= (unsigned char)(padded.text[i] ^ secret->text[i]);
    return difference == 0;
}
