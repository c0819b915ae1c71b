#include "meshplan/base/buffer.h"
#include "meshplan/base/text.h"
#include "support/suite.h"

static const char *const names[] = {"seq_len", "global_batch", "tp", NULL};

START_TEST(a_cut_never_leaves_half_a_character) {
    char out[5];
    text_copy(out, sizeof out, "ab\xE4\xB8\xAD");
    ck_assert_str_eq(out, "ab??");
    text_copy(out, sizeof out, "a\xE4\xB8\xAD");
    ck_assert_str_eq(out, "a\xE4\xB8\xAD");
}
END_TEST

START_TEST(names_ignore_case_and_misspellings_get_a_suggestion) {
    ck_assert_int_eq(text_find_name(names, "TP"), 2);
    ck_assert_int_eq(text_find_name(names, "pp"), -1);
    ck_assert_str_eq(text_nearest_name(names, "global_batch_size"), "global_batch");
    ck_assert_str_eq(text_nearest_name(names, "seqlen"), "seq_len");
    ck_assert_ptr_null(text_nearest_name(names, "optimizer"));
}
END_TEST

START_TEST(a_buffer_grows_past_its_first_capacity) {
    Buffer buffer = {0};
    buffer_printf(&buffer, "%1000d", 7);
    buffer_append_text(&buffer, "!");
    ck_assert_uint_eq(buffer.length, 1001);
    ck_assert_str_eq(buffer.data + 999, "7!");
    buffer_free(&buffer);
}
END_TEST

START_TEST(a_problem_keeps_its_first_status_and_counts_what_it_drops) {
    Problem problem = {0};
    for (int i = 0; i < NOTES_CAPACITY + 2; i++) {
        problem_add(&problem, i == 0 ? STATUS_INVALID : STATUS_IO, "/a", "error %d", i);
        problem_hint(&problem, "hint %d", i);
    }
    ck_assert_int_eq(problem.status, STATUS_INVALID);
    ck_assert_int_eq(problem.errors.dropped, 2);
    ck_assert_str_eq(problem.errors.items[NOTES_CAPACITY - 1].hint, "hint 31");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_cut_never_leaves_half_a_character);
    tcase_add_test(tests, names_ignore_case_and_misspellings_get_a_suggestion);
    tcase_add_test(tests, a_buffer_grows_past_its_first_capacity);
    tcase_add_test(tests, a_problem_keeps_its_first_status_and_counts_what_it_drops);
}
