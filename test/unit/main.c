#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include "test/unit/unit.h"

enum { TIME_LIMIT_SECONDS = 240 };

int main(void)
{
    Suite *suite = suite_create(program_invocation_short_name);
    TCase *tests = tcase_create("tests");

    tcase_set_timeout(tests, TIME_LIMIT_SECONDS);
    add_tests(tests);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
