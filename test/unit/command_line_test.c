#include <stdlib.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/process/command_line.h"
#include "test/unit/unit.h"

struct example {
    const char *words; // with | for each NUL
    const char *kept;
    const char *name, *executable; // NULL for ones that confirm nothing
};

static const struct example EXAMPLES[] = {
    {"./server|--password|secret|", "./server", "server", "server"},
    {"tests/a/run|secret|", "tests/a/run", "run", ""},
    {"/opt/My App/server|secret|", "server", "server", "server"},
    {"bin/a-name-of-many-bytes|secret|", "bin/a-name-of-many-bytes", "a-name-of-many-",
     "a-name-of-many-bytes"},
    {"python-config|secret|", "python-config", "python-config", "dash"},
    {"", "server", "server", ""},

    // Titles, and first words that the parent made up.
    {"postgres: alice shop 10.0.0.7(5432) idle|||", "postgres", "postgres", "postgres"},
    {"nginx: master process /srv/secret/nginx|", "nginx", "nginx", "nginx"},
    {"sshd: alice@pts/0||secret|", "sshd", "sshd", "sshd"},
    {"/usr/bin/redis-server 10.0.0.7:6379", "/usr/bin/redis-server", "redis-server",
     "redis-check-rdb"},
    {"python3 app.py secret|secret|", "python3"},
    {"worker-for-the-secret|secret|", "perl", "worker-for-the-", "perl"},
    {"secret|secret|", "server", "server", ""},
    {"-bash|secret|", "bash", "bash", "bash"},

    {"/usr/bin/python3|./app.py|secret|", "/usr/bin/python3 ./app.py", "app.py", "python3.11"},
    {"/my project/bin/python|app.py|secret|", "python app.py"},
    {"python3.12|-uB|-W|secret|-Xsecret|app.py|secret|", "python3.12 app.py"},
    {"python3|-m|http.server|secret|", "python3 -m http.server"},
    {"python3|-umpytest|secret|", "python3 -m pytest"},
    {"python3|-c|secret|secret|", "python3"},
    {"python3|-ucsecret|secret|", "python3"},
    {"python3|-|secret|", "python3"},
    {"python3|-W", "python3"},
    {"python3|-m|", "python3"},
    {"python3|", "python3"},

    {"/bin/sh|./configure|secret|", "/bin/sh ./configure"},
    {"bash|--norc|-euo|pipefail|build.sh|secret|", "bash build.sh"},
    {"sh|-c|secret|secret|", "sh"},
    {"bash|-lc|secret|", "bash"},
    {"bash|-oc|pipefail|secret|", "bash"},
    {"sh|-s|secret|", "sh"},
    {"sh|+c|secret|", "sh"},
    {"ksh|login secret|", "ksh"},
    {"fish|--command=secret|secret|", "fish"},

    {"perl|-w|-Mlib=secret|-I|secret|job.pl|secret|", "perl job.pl"},
    {"perl|-lne|secret|secret|", "perl"},
    {"perl|-pie|secret|", "perl"},
    {"ruby3.1|-W0|--yjit|-r|secret|app.rb|secret|", "ruby3.1 app.rb"},
    {"ruby|-We|secret|", "ruby"},
    {"node|--max-old-space-size=99|-r|secret|@a/b.js|", "node"},
    {"node|--max-old-space-size=99|-r|secret|lib/@a/b.js|secret|", "node lib/@a/b.js"},
    {"node|--eval=secret|secret|", "node"},
    {"node|-p|secret|", "node"},
    {"node|--title|secret|app.js|", "node"},
    {"php8.2|-d|a=secret|-f|job.php|secret|", "php8.2 -f job.php"},
    {"php|-r|secret|", "php"},
    {"php|--|secret|", "php"},
    {"lua5.4|-l|secret|game.lua|secret|", "lua5.4 game.lua"},
    {"lua|-e|secret|", "lua"},

    {"java|-Xmx1g|-Dkey=secret|-jar|shop.jar|secret|", "java -jar shop.jar"},
    {"java|-cp|secret|org.shop.Main|secret|", "java org.shop.Main"},
    {"java|-p|secret|-m|shop/org.Main|secret|", "java -m shop/org.Main"},
    {"java|-jar|-Dkey=secret|shop.jar|", "java"},
    {"java|@options|secret|", "java"},
};

START_TEST(only_the_names_of_the_program_and_its_script_are_kept)
{
    const struct example *example = &EXAMPLES[_i];
    char *words = strdup(example->words);
    struct command_line line = {words, strlen(words), example->name ? example->name : "other",
                                example->executable ? example->executable : "other"};
    char kept[256] = "";

    for (size_t i = 0; i < line.size; i++)
        if (words[i] == '|')
            words[i] = '\0';
    command_line_name_program(&line, &TEXT_IN(kept));
    free(words);
    ck_assert_str_eq(kept, example->kept);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_the_names_of_the_program_and_its_script_are_kept, 0,
                        COUNT_OF(EXAMPLES));
}
