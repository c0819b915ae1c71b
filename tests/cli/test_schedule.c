#include <string.h>

#include "support/api.h"

#define JOB_FLAGS                                                                                                      \
    "--model", "llama-3.1-8b", "--device", "h100-sxm-80gb", "--devices", "8", "--seq-len", "4096", "--global-batch",   \
        "16"

static void expect_output(const Run *run, int exit_code, const char *text) {
    const char *output = buffer_text(exit_code == 0 ? &run->out : &run->err);
    ck_assert_msg(run->exit_code == exit_code, "exit code %d: %s", run->exit_code, buffer_text(&run->err));
    ck_assert_msg(strstr(output, text) != NULL, "no \"%s\" in: %.1000s", text, output);
}

START_TEST(flags_give_the_body_that_the_api_gives) {
    Server server = server_start(NULL);
    const Reply *reply = expect(200, api_post(&server, "/v1/schedules?at=4", JSON({
                                    "schedule" : "zb-v",
                                    "pp" : 2,
                                    "microbatches" : 5,
                                    "forward" : [ 1, 0.5 ],
                                    "p2p" : 0.1,
                                    "max_activations" : 1.5
                                })));
    expect_output(run_program(STRINGS("schedule", "--schedule", "zb-v", "--pp", "2", "--microbatches", "5", "--forward",
                                      "1,.5", "--p2p", "0.1", "--max-activations", "1.5", "--at", "4", "--json"),
                              NULL),
                  0, buffer_text(&reply->body));
    server_stop(&server);
}
END_TEST

START_TEST(flags_are_laid_over_a_file) {
    const char *file = JSON({"pp" : 2, "microbatches" : 3, "forward" : 2});
    expect_output(run_program(STRINGS("schedule", "-"), file), 0, "1f1b, pp 2, 3 micro-batches\nmakespan 16,");
    expect_output(run_program(STRINGS("schedule", "-", "--pp", "3", "--seq-splits", "2"), file), 0,
                  "seqpipe, pp 3, 3 micro-batches in 2 pieces\nmakespan 16,");
}
END_TEST

START_TEST(a_job_is_drawn_in_seconds_and_bytes) {
    const Run *run = run_program(STRINGS("schedule", JOB_FLAGS, "--pp", "4", "--vpp", "2"), NULL);
    expect_output(run, 0, "interleaved, pp 4, vpp 2, 8 micro-batches\n");
    expect_output(run, 0, " GiB\n");
    expect_output(
        run_program(STRINGS("schedule", JOB_FLAGS, "--pp", "4", "--microbatches", "3", "--format", "svg"), NULL), 0,
        "<title>1f1b, pp 4, 3 micro-batches</title>");
}
END_TEST

START_TEST(a_wrong_flag_is_named) {
    expect_output(run_program(STRINGS("schedule", "--microbatches", "4"), NULL), 2, "hint: give --pp");
    expect_output(run_program(STRINGS("schedule", "--pp", "128", "--microbatches", "9999"), NULL), 2,
                  "--microbatches: a timeline holds");
    expect_output(run_program(STRINGS("schedule", "--pp", "2", "--microbatches", "4", "--forward", "1,x"), NULL), 2,
                  "/forward: must be a number");
    expect_output(run_program(STRINGS("schedule", JOB_FLAGS, "--pp", "2", "--p2p", "1"), NULL), 2,
                  "--p2p does not go with a job");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, flags_give_the_body_that_the_api_gives);
    tcase_add_test(tests, flags_are_laid_over_a_file);
    tcase_add_test(tests, a_job_is_drawn_in_seconds_and_bytes);
    tcase_add_test(tests, a_wrong_flag_is_named);
}
