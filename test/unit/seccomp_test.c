#include <linux/seccomp.h>
#include <string.h>
#include <sys/socket.h>

#include "common/seccomp.h"
#include "test/unit/unit.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF(condition, value, yes, no) BPF_JUMP(BPF_JMP | (condition) | BPF_K, value, yes, no)
#define ANSWER(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define FORBIDDEN_BY(...)                                                \
    seccomp_find_forbidden((struct sock_filter[]){__VA_ARGS__},          \
                           sizeof((struct sock_filter[]){__VA_ARGS__}) / \
                               sizeof(struct sock_filter))

// The forms of one call, or all for NULL.
static call_set forms_of(const char *name)
{
    call_set set = 0;

    for (unsigned i = 0; i < CALL_FORM_COUNT; i++)
        set |= (call_set)(!name || strcmp(CALL_FORMS[i].name, name) == 0) << i;
    return set;
}

START_TEST(only_allow_and_log_are_permissions)
{
    ck_assert_uint_eq(FORBIDDEN_BY(ANSWER(ALLOW)) | FORBIDDEN_BY(ANSWER(LOG)), 0);
    ck_assert_uint_eq(FORBIDDEN_BY(ANSWER(ERRNO | 1)) & FORBIDDEN_BY(ANSWER(TRAP)) &
                          FORBIDDEN_BY(ANSWER(KILL_PROCESS)) & FORBIDDEN_BY(ANSWER(USER_NOTIF)),
                      forms_of(NULL));
}

START_TEST(a_constant_argument_is_judged_by_its_value)
{
    ck_assert_uint_eq(FORBIDDEN_BY(LOAD(nr), IF(BPF_JEQ, SYS_socket, 0, 3), LOAD(args[0]),
                                   IF(BPF_JEQ, _i ? AF_INET : AF_UNIX, 1, 0), ANSWER(TRAP),
                                   ANSWER(ALLOW)),
                      _i ? forms_of("socket") : 0);
}

START_TEST(an_argument_that_varies_gets_the_worse_answer)
{
    ck_assert_uint_eq(FORBIDDEN_BY(LOAD(nr), IF(BPF_JEQ, SYS_write, 0, 3), LOAD(args[0]),
                                   IF(BPF_JGT, 2, _i, !_i), ANSWER(TRAP), ANSWER(ALLOW)),
                      forms_of("write"));
    ck_assert_uint_eq(
        FORBIDDEN_BY(LOAD(instruction_pointer), IF(BPF_JSET, 1, 0, 1), ANSWER(LOG), ANSWER(ALLOW)),
        0);
}

START_TEST(values_pass_through_memory_and_arithmetic)
{
    ck_assert_uint_eq(
        FORBIDDEN_BY(LOAD(nr), BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, 5), BPF_STMT(BPF_ST, 3),
                     BPF_STMT(BPF_LDX | BPF_MEM, 3), BPF_STMT(BPF_LD | BPF_IMM, SYS_flock + 5),
                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_X, 0, 0, 1), ANSWER(TRAP), ANSWER(ALLOW)),
        forms_of("flock"));
}

START_TEST(a_program_that_runs_off_its_end_or_branches_for_ever_forbids_everything)
{
    static struct sock_filter branching[BPF_MAXINSNS] = {LOAD(instruction_pointer)};

    for (int i = 1; i < BPF_MAXINSNS; i++)
        branching[i] = (struct sock_filter)IF(BPF_JEQ, i, 0, 0);
    branching[BPF_MAXINSNS - 1] = (struct sock_filter)ANSWER(ALLOW);
    ck_assert_uint_eq(seccomp_find_forbidden(branching, BPF_MAXINSNS), forms_of(NULL));
    ck_assert_uint_eq(FORBIDDEN_BY(BPF_STMT(BPF_JMP | BPF_JA, UINT32_MAX), ANSWER(ALLOW)),
                      forms_of(NULL));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, only_allow_and_log_are_permissions);
    tcase_add_loop_test(tests, a_constant_argument_is_judged_by_its_value, 0, 2);
    tcase_add_loop_test(tests, an_argument_that_varies_gets_the_worse_answer, 0, 2);
    tcase_add_test(tests, values_pass_through_memory_and_arithmetic);
    tcase_add_test(tests, a_program_that_runs_off_its_end_or_branches_for_ever_forbids_everything);
}
