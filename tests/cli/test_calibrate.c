#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/api.h"

static const char SWEEP[] =
    "collective,ranks,nodes,bytes,time_s\nall_gather,16,2,1e6,0.0003\nall_gather,16,2,1e8,0.0201\n";
static const char HCCL_LOG[] = "the minbytes is 8192, maxbytes is 16384, iters is 20, warmup_iters is 5\n"
                               "data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:\n"
                               "8192 | 100.00 | 0.08 | success\n16384 | 110.00 | 0.14 | success\n";

static const char *runs_path(void) {
    return formatted("%s/tests/fixtures/runs/runs.csv", getenv("MESHPLAN_SOURCE_ROOT"));
}

static const Run *run_showing(int exit_code, const char *text, const char *const *arguments) {
    const Run *run = run_program(arguments, NULL);
    const char *shown = buffer_text(exit_code == 0 ? &run->out : &run->err);
    ck_assert_msg(run->exit_code == exit_code && strstr(shown, text) != NULL, "exit %d, without \"%s\": %.1500s%.500s",
                  run->exit_code, text, buffer_text(&run->out), buffer_text(&run->err));
    return run;
}

static Server start(void) {
    Server server = server_start(NULL);
    setenv("MESHPLAN_SERVER", server.url, 1);
    return server;
}

START_TEST(files_folders_and_runs_go_into_one_fit) {
    Server server = start();
    ck_assert_int_eq(mkdir(server_path(&server, "profile"), 0700), 0);
    server_write_file(&server, "profile/sweep.csv", SWEEP);
    server_write_file(&server, "profile/README", "Nothing to read here.");
    const Run *run = run_showing(0, "prod@1: h100-sxm-80gb, 8 to a node; fitted to 2 sample(s) and 4 run(s)",
                                 STRINGS("calibrate", "--name", "prod", "--device", "h100-sxm-80gb", "--progress",
                                         "always", server_path(&server, "profile"), runs_path()));
    ck_assert_ptr_nonnull(strstr(buffer_text(&run->err), "100%"));
    ck_assert_ptr_nonnull(strstr(buffer_text(&run->out), "Measure next"));
    run_showing(0, "already there",
                STRINGS("calibrate", "--name", "prod", "--no-fit", server_path(&server, "profile")));
    run_showing(0, "prod", STRINGS("calibrations"));
    run_showing(0, "1 skipped (other_file)", STRINGS("calibrations", "uploads", "prod"));
    run_showing(0, "out of memory, as predicted", STRINGS("calibrations", "runs", "prod"));
    run_showing(0, "prod@1", STRINGS("compare", runs_path(), "--calibration", "prod"));
    run_showing(
        0, "us, fitted",
        STRINGS("calibrations", "predict", "prod", "--collective", "all_gather", "--bytes", "1e7", "--ranks", "16"));
    const char *exported = server_write_file(
        &server, "prod.json",
        buffer_text(&run_showing(0, "meshplan-calibration-1", STRINGS("calibrations", "export", "prod"))->out));
    run_showing(0, "copy@1", STRINGS("calibrations", "import", "copy", exported));
    run_showing(2, "usage", STRINGS("calibrations", "remove-run", "prod", ".."));
    run_showing(0, "", STRINGS("calibrations", "remove-run", "prod", "tp2"));
    run_showing(0, "and 3 run(s)", STRINGS("calibrations", "fit", "prod"));
    unsetenv("MESHPLAN_SERVER");
    run_showing(0, "prod@2",
                STRINGS("compare", runs_path(), "--calibration", "prod", "--db", server_path(&server, "meshplan.db")));
    run_showing(0, "", STRINGS("calibrations", "delete", "prod", "--server", server.url));
    expect(404, api_get(&server, "/v1/calibrations/prod"));
    server_stop(&server);
}
END_TEST

START_TEST(a_failure_names_the_file_and_the_flags_to_add) {
    Server server = start();
    const char *log = server_write_file(&server, "hccl.log", HCCL_LOG);
    run_showing(2, "--device", STRINGS("calibrate", log));
    const Run *run =
        run_showing(2, "--collective NAME --ranks N", STRINGS("calibrate", "--device", "ascend-910b", log));
    ck_assert_ptr_nonnull(strstr(buffer_text(&run->err), "hccl.log"));
    run_showing(0, "default@1",
                STRINGS("calibrate", "--collective", "all_reduce", "--ranks", "8", "--nodes", "1", log));
    run_showing(2, "did you mean \"delete\"", STRINGS("calibrations", "delet", "default"));
    server_stop(&server);
}
END_TEST

START_TEST(a_fit_without_a_server_prices_local_commands) {
    Server server = start();
    unsetenv("MESHPLAN_SERVER");
    char output[256];
    snprintf(output, sizeof output, "%s", server_path(&server, "mine.json"));
    run_showing(0, "--calibration",
                STRINGS("calibrate", "--device", "h100-sxm-80gb", "--output", output,
                        server_write_file(&server, "sweep.csv", SWEEP)));
    run_showing(0, "\"dp\": \"extrapolated\"",
                STRINGS("estimate", "--model", "llama-3.1-8b", "--device", "h100-sxm-80gb", "--devices", "32",
                        "--seq-len", "4096", "--global-batch", "64", "--tp", "2", "--calibration", output, "--json"));
    run_showing(0, "default@1",
                STRINGS("compare", runs_path(), "--calibration", "default", "--calibration-dir", server.folder));
    run_showing(0, "The worst 1 of 4", STRINGS("compare", runs_path(), "--worst", "1"));
    server_stop(&server);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, files_folders_and_runs_go_into_one_fit);
    tcase_add_test(tests, a_failure_names_the_file_and_the_flags_to_add);
    tcase_add_test(tests, a_fit_without_a_server_prices_local_commands);
}
