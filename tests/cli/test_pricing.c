/* The commands plan, estimate, models and devices, run as a user runs them. */
#include <dirent.h>
#include <stdlib.h>

#include "support/api.h"
#include "support/specs.h"

#define JOB                                                                                                            \
    "--model", "llama-3.1-8b", "--device", "h100-sxm-80gb", "--devices", "8", "--seq-len", "4096", "--global-batch",   \
        "32"

static const char SPEC[] =
    "{\"model\": \"llama-3.1-8b\", \"cluster\": {\"device\": \"h100-sxm-80gb\", \"devices\": 8},"
    " \"training\": {\"seq_len\": 4096, \"global_batch\": 32}, \"strategy\": {\"tp\": 8, \"recompute\": \"full\"}}";

static const Run *run_expecting(int exit_code, const char *const *arguments, const char *input) {
    const Run *run = run_program(arguments, input);
    ck_assert_msg(run->exit_code == exit_code, "exit code %d: %.900s", run->exit_code, buffer_text(&run->err));
    return run;
}

static void expect_pieces(const Buffer *output, const char *const *pieces) {
    for (; *pieces != NULL; pieces++) {
        ck_assert_msg(strstr(buffer_text(output), *pieces) != NULL, "no \"%s\" in:\n%.1800s", *pieces,
                      buffer_text(output));
    }
}

static json_t *json_printed(const char *const *arguments, const char *input) {
    return json_of(buffer_text(&run_expecting(0, arguments, input)->out));
}

START_TEST(flags_stand_for_a_spec_and_json_is_the_apis_body) {
    Server server = server_start(NULL);
    json_t *from_flags = json_printed(
        STRINGS("estimate", JOB, "--tp", "8", "--set", "strategy.recompute=full", "--json", "--detail"), NULL);
    ck_assert(json_equal(from_flags, expect(200, api_post(&server, "/v1/estimates?detail=layers", SPEC))->json));
    json_decref(from_flags);

    json_t *plan = json_printed(STRINGS("plan", "-", "--json"), SPEC);
    json_t *served = expect(200, api_post(&server, "/v1/plans?wait=60", SPEC))->json;
    json_object_del(plan, "created_at");
    json_object_del(served, "created_at");
    ck_assert(json_equal(plan, served));
    json_decref(plan);
    server_stop(&server);
}
END_TEST

START_TEST(a_service_gives_the_same_tables) {
    Server server = server_start(NULL);
    for (const char *const *command = STRINGS("plan", "estimate"); *command != NULL; command++) {
        char *here = strdup(buffer_text(&run_expecting(0, STRINGS(*command, "-"), SPEC)->out));
        expect_pieces(&run_expecting(0, STRINGS(*command, "-", "--server", server.url), SPEC)->out, STRINGS(here));
        free(here);
    }
    expect_pieces(&run_expecting(2, STRINGS("plan", "-", "--server", server.url, "--calibration", "absent"), SPEC)->err,
                  STRINGS("/cluster/calibration"));
    server_stop(&server);
}
END_TEST

START_TEST(a_plan_shows_the_users_layout_beside_the_candidates) {
    expect_pieces(
        &run_expecting(0, STRINGS("plan", "-", "--top", "2", "--total-tokens", "1e9"), SPEC)->out,
        STRINGS("llama-3.1-8b on 8 x h100-sxm-80gb", "\n1 ", "\n2 ", "\nyours ", "speedup", "days", "Yours spends"));
}
END_TEST

START_TEST(layout_flags_pin_the_search) {
    json_t *plan = json_printed(STRINGS("plan", JOB, "--tp", "4,2", "--recompute", "full", "--json"), NULL);
    expect_json(json_object_get(json_object_get(plan, "spec"), "search"),
                "{\"top\": 5, \"tp\": [2, 4], \"recompute\": \"full\"}");
    json_decref(plan);
}
END_TEST

START_TEST(an_answer_of_no_exits_with_3_and_says_why) {
    expect_pieces(
        &run_expecting(3, STRINGS("plan", JOB, "--model", "llama-3.1-405b", "--set", "search.offload.optimizer=false"),
                       NULL)
             ->out,
        STRINGS("No layout fits", "\nclosest ", "What would help"));
    expect_pieces(&run_expecting(3, STRINGS("estimate", JOB, "--zero", "0"), NULL)->out,
                  STRINGS("DOES NOT FIT", "GiB over"));
    expect_pieces(&run_expecting(3, STRINGS("estimate", JOB, "--pp", "8", "--schedule", "gpipe"), NULL)->out,
                  STRINGS("DOES NOT LAUNCH", "megatron has no gpipe schedule"));
}
END_TEST

START_TEST(an_estimate_shows_stages_traffic_and_layers) {
    const Run *run = run_expecting(0,
                                   STRINGS("estimate", JOB, "--pp", "4", "--cp", "2", "--stage-layers", "9,9,9,5",
                                           "--recompute", "full", "--recompute-layers", "6", "--detail"),
                                   NULL);
    expect_pieces(&run->out, STRINGS("layers by stage 9 x3, 5; recomputed layers 6 x3, 5", "ring, 2 ranks on 1 node",
                                     "  rank 3 ", " 0-5  attention+mlp  full", "[cp_short_sequence]"));
}
END_TEST

START_TEST(a_config_is_given_as_a_file_a_folder_or_the_spec) {
    Server scratch = server_start(NULL);
    char *config = strdup(
        server_write_file(&scratch, "config.json",
                          "\xEF\xBB\xBF{\"model_type\": \"gpt2\", \"n_layer\": 36, \"n_embd\": 1280, \"n_head\": 20}"));
    const char *const *job = STRINGS("gpt2-large on 1 x b200", "774M parameters", "[config_default]");
#define REST "--device", "b200", "--devices", "1", "--seq-len", "64", "--global-batch", "1"
    expect_pieces(&run_expecting(0, STRINGS("estimate", "--model", config, REST), NULL)->out, job);
    expect_pieces(&run_expecting(0, STRINGS("estimate", "--model", scratch.folder, REST), NULL)->out, job);
    expect_pieces(&run_expecting(0, STRINGS("estimate", config, REST), NULL)->out, job);
    free(config);
    server_stop(&scratch);
}
END_TEST

START_TEST(a_setting_below_a_preset_starts_from_it) {
    json_t *estimate = json_printed(
        STRINGS("estimate", JOB, "--set", "cluster.device.memory_gib=128", "--set", "model.layers=2", "--json"), NULL);
    expect_json(json_object_get(json_object_get(estimate, "memory"), "capacity_bytes"), "137438953472");
    expect_json(json_object_get(json_object_get(estimate, "strategy"), "stage_layers"), "[2]");
    json_decref(estimate);
}
END_TEST

START_TEST(bad_input_exits_with_2_and_a_hint) {
    expect_pieces(&run_expecting(2, STRINGS("plan", "--model", "llama-3.1-70"), NULL)->err,
                  STRINGS("did you mean \"llama-3.1-70b\"?", "give --seq-len", "give --devices"));
    expect_pieces(&run_expecting(2, STRINGS("estimate", "-"), "{\n\"model\": }")->err, STRINGS("line 2, column 10"));
    expect_pieces(&run_expecting(2, STRINGS("estimate", "-"), "[]")->err, STRINGS("object"));
    expect_pieces(&run_expecting(2, STRINGS("estimate", JOB, "--set", "compile"), NULL)->err, STRINGS("KEY=VALUE"));
    expect_pieces(&run_expecting(2, STRINGS("estimate", JOB, "--model", "absent.json"), NULL)->err,
                  STRINGS("cannot open absent.json"));
}
END_TEST

START_TEST(presets_are_listed) {
    const Run *run = run_expecting(0, STRINGS("models", "MIXTRAL"), NULL);
    expect_pieces(&run->out, STRINGS("mixtral-8x7b", "46.7B", "2 of 8"));
    ck_assert_ptr_null(strstr(run->out.data, "llama"));
    expect_pieces(&run_expecting(0, STRINGS("devices"), NULL)->out, STRINGS("ascend-910b ", "mesh", "1,978"));
    run_expecting(2, STRINGS("devices", "abacus"), NULL);
    json_t *page = json_printed(STRINGS("devices", "mi300", "--json"), NULL);
    expect_json(json_object_get(json_array_get(json_object_get(page, "items"), 0), "memory_gib"), "191.69");
    json_decref(page);
}
END_TEST

START_TEST(every_example_has_a_plan) {
    char *folder = strdup(formatted("%s/docs/examples", getenv("MESHPLAN_SOURCE_ROOT")));
    DIR *examples = opendir(folder);
    ck_assert_ptr_nonnull(examples);
    int count = 0;
    for (struct dirent *entry = readdir(examples); entry != NULL; entry = readdir(examples)) {
        if (strstr(entry->d_name, ".json") != NULL) {
            run_expecting(0, STRINGS("plan", formatted("%s/%s", folder, entry->d_name), "--top", "1"), NULL);
            count++;
        }
    }
    closedir(examples);
    free(folder);
    ck_assert_int_gt(count, 0);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, flags_stand_for_a_spec_and_json_is_the_apis_body);
    tcase_add_test(tests, a_service_gives_the_same_tables);
    tcase_add_test(tests, a_plan_shows_the_users_layout_beside_the_candidates);
    tcase_add_test(tests, layout_flags_pin_the_search);
    tcase_add_test(tests, an_answer_of_no_exits_with_3_and_says_why);
    tcase_add_test(tests, an_estimate_shows_stages_traffic_and_layers);
    tcase_add_test(tests, a_config_is_given_as_a_file_a_folder_or_the_spec);
    tcase_add_test(tests, a_setting_below_a_preset_starts_from_it);
    tcase_add_test(tests, bad_input_exits_with_2_and_a_hint);
    tcase_add_test(tests, presets_are_listed);
    tcase_add_test(tests, every_example_has_a_plan);
}
