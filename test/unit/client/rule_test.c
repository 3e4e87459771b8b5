#include "client/unwind/rule.h"

#include "test/unit/unit.h"

// Neither is ever run. The CFA of the first is rsp + 32, and of the second (rsp + 32) & -16.
extern const char offset_frame[], aligned_frame[];
__asm__(".text\n"
        "offset_frame: .cfi_startproc\n"
        ".cfi_escape 0x0f, 2, 0x77, 32\n"
        "nop\n"
        ".cfi_endproc\n"
        "aligned_frame: .cfi_startproc\n"
        ".cfi_escape 0x0f, 5, 0x77, 32, 0x09, 0xf0, 0x1a\n"
        "nop\n"
        ".cfi_endproc\n");

START_TEST(an_expression_gets_a_rule_only_if_it_is_a_constant_offset)
{
    struct rule rule = rule_learn((uintptr_t)offset_frame);

    ck_assert_int_eq(rule.kind, RULE_PLAIN);
    ck_assert_int_eq(rule.cfa_words, 4);
    ck_assert_int_eq(rule_learn((uintptr_t)aligned_frame).kind, RULE_COMPLEX);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, an_expression_gets_a_rule_only_if_it_is_a_constant_offset);
}
