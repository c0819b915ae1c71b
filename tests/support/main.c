#include <errno.h>
#include <stdlib.h>

#include "support/suite.h"

/* Only a hang takes this long, even under a sanitizer on a busy machine. */
enum { TEST_TIMEOUT_S = 600 };

int main(void) {
    Suite *suite = suite_create(program_invocation_short_name);
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, TEST_TIMEOUT_S);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
