#include <string.h>

#include "meshplan/base/numbers.h"
#include "meshplan/codec/spec.h"
#include "meshplan/cost/hccl.h"
#include "support/api.h"
#include "support/random.h"

/* 8,192 tokens of width 4,096: 64 MiB an activation. */
static HcclArguments plain_arguments(void) {
    return (HcclArguments){.seq_len = 8192,
                           .micro_batch = 1,
                           .hidden = 4096,
                           .heads = 32,
                           .query_groups = 1,
                           .top_k = 2,
                           .tp = 1,
                           .cp = 1,
                           .ep = 1,
                           .ulysses_degree = 1,
                           .cp_window = 1,
                           .imbalance = -1};
}

static const char *listed(HcclTable table) {
    static char list[HCCL_LIST_SIZE];
    hccl_format_list(&table, list);
    return list;
}

static const HcclReport *report_of(const HcclArguments *arguments, const char *overrides) {
    static HcclReport report;
    HcclTable overrides_mib;
    ck_assert_int_eq(hccl_parse_list(overrides, "", &overrides_mib, NULL), STATUS_OK);
    hccl_report(arguments, &overrides_mib, NULL, &report);
    return &report;
}

static const JobSpec *ascend_job(const char *model, int devices, const char *buffers, const char *strategy) {
    static JobSpec spec;
    Problem problem = {0};
    const char *text =
        formatted("{\"model\": \"%s\", \"cluster\": {\"device\": \"ascend-910b\", \"devices\": %d},"
                  "\"training\": {\"seq_len\": 4096, \"global_batch\": 64, \"hccl_buffers\": %s}, \"strategy\": %s}",
                  model, devices, buffers, strategy);
    ck_assert_msg(codec_spec_parse(text, strlen(text), NULL, &spec, &problem) == STATUS_OK, "%s",
                  problem.errors.items[0].detail);
    return &spec;
}

static double job_mib(const JobSpec *spec) {
    return hccl_job_bytes(&spec->job, &spec->strategy) / BYTES_PER_MIB;
}

START_TEST(the_groups_are_numbered_as_their_names) {
    ck_assert_str_eq(hccl_group_names[HCCL_GROUP_TP], "tp");
    ck_assert_str_eq(hccl_group_names[HCCL_GROUP_EP], "ep");
    ck_assert_str_eq(hccl_group_names[HCCL_GROUP_CP_RING_INTRA_OVERLAP], "cp_ring_intra_overlap");
    ck_assert_str_eq(hccl_group_names[HCCL_GROUP_DEFAULT], "default_group");
}
END_TEST

START_TEST(a_dense_job_gets_sizes_for_groups_that_it_lacks) {
    HcclArguments arguments = plain_arguments();
    arguments.tp = 4;
    arguments.sequence_parallel = true;
    const HcclReport *report = report_of(&arguments, "");
    ck_assert_str_eq(listed(report->adaptive_mib),
                     "cp:16;mp:10;mp_exp:10;tp:64;pp:16;tp_cp:10;exp:200;ep:200;pp_new_stream:16");
    ck_assert_str_eq(listed(report->recommended_mib), "mp:10;tp:64;pp:16");
    ck_assert_double_eq(report->adaptive_bytes, 2 * 342 * BYTES_PER_MIB);
    ck_assert_double_eq(report->recommended_bytes, 2 * 90 * BYTES_PER_MIB);
    ck_assert_double_eq(report->default_bytes, 2 * 600 * BYTES_PER_MIB);
    ck_assert_int_eq(report->warnings.count, 1);
    ck_assert_ptr_nonnull(strstr(report->warnings.items[0].detail, "cp, mp_exp, tp_cp, exp, pp_new_stream"));
}
END_TEST

START_TEST(the_expert_group_is_too_small_under_skew) {
    HcclArguments arguments = plain_arguments();
    arguments.ep = 8;
    arguments.imbalance = 3;
    const HcclReport *report = report_of(&arguments, "");
    ck_assert_double_eq(report->adaptive_mib.values[HCCL_GROUP_EXP], 128);
    ck_assert_double_eq(report->recommended_mib.values[HCCL_GROUP_EXP], 384);
    ck_assert(notes_contain(&report->warnings, "exp_ignores_factor"));
    ck_assert(!notes_contain(&report_of(&arguments, "exp:400")->warnings, "exp_ignores_factor"));
    arguments.imbalance = 1;
    ck_assert(!notes_contain(&report_of(&arguments, "")->warnings, "exp_ignores_factor"));
}
END_TEST

START_TEST(a_ring_is_too_small_without_grouped_queries) {
    HcclArguments arguments = plain_arguments();
    arguments.cp = 2;
    arguments.cp_algo = HCCL_CP_RING;
    const HcclReport *report = report_of(&arguments, "");
    ck_assert_double_eq(report->adaptive_mib.values[HCCL_GROUP_CP], 4);
    ck_assert_double_eq(report->recommended_mib.values[HCCL_GROUP_CP], 64);
    ck_assert(notes_contain(&report->warnings, "ring_covers_one_head"));
    arguments.grouped_queries = true;
    arguments.query_groups = 8;
    report = report_of(&arguments, "");
    ck_assert_double_eq(report->adaptive_mib.values[HCCL_GROUP_CP], 16);
    ck_assert_double_eq(report->recommended_mib.values[HCCL_GROUP_CP], 16);
    ck_assert(!notes_contain(&report->warnings, "ring_covers_one_head"));
}
END_TEST

START_TEST(hybrid_groups_are_too_large_by_the_other_degree) {
    HcclArguments arguments = plain_arguments();
    arguments.cp = 8;
    arguments.cp_algo = HCCL_CP_HYBRID;
    arguments.ulysses_degree = 2;
    arguments.cp_window = 2;
    arguments.send_recv_overlap = arguments.grouped_queries = true;
    arguments.query_groups = 16;
    const HcclReport *report = report_of(&arguments, "");
    ck_assert_ptr_nonnull(
        strstr(listed(report->adaptive_mib), "cp2:8;cp_ulysses:32;cp_ring:8;cp_ring_intra:8;cp_ring_intra_overlap:8"));
    ck_assert_ptr_nonnull(strstr(listed(report->recommended_mib),
                                 "cp2:4;cp_ulysses:8;cp_ring:4;cp_ring_intra:4;cp_ring_intra_overlap:4"));
    ck_assert(notes_contain(&report->warnings, "hybrid_cp_oversized"));
}
END_TEST

START_TEST(a_huge_message_does_not_get_a_huge_buffer) {
    HcclArguments arguments = plain_arguments();
    arguments.tp = 2;
    arguments.seq_len = 1 << 20;
    const HcclReport *report = report_of(&arguments, "");
    ck_assert_double_eq(report->recommended_mib.values[HCCL_GROUP_TP], 2048);
    ck_assert(notes_contain(&report->warnings, "message_sent_in_pieces"));
}
END_TEST

START_TEST(lists_are_read_as_mindspeed_reads_them) {
    HcclTable table;
    ck_assert_int_eq(hccl_parse_list(" t p : 6 4 ; pp:32;tp:8", "", &table, NULL), STATUS_OK);
    ck_assert_str_eq(listed(table), "tp:8;pp:32");
    ck_assert_int_eq(hccl_parse_list("dp:1,default_group:+2", "", &table, NULL), STATUS_OK);
    ck_assert_str_eq(listed(table), "dp:1;default_group:2");
}
END_TEST

static const char *const bad_lists[][2] = {
    {"tp:64;", "\"\""},
    {"tp", "\"tp\""},
    {"tp:1;pp:2,cp:3", "tp:1;pp:2"},
    {"TP:1", "\"TP\""},
    {"tpp:1", "\"tpp\""},
    {"tp:0", "tp:0"},
    {"tp:-1", "tp:-1"},
    {"tp:1.5", "tp:1.5"},
    {"tp:", "\"tp:\""},
    {"tp:99999999999999999999", "tp:9999"},
};

START_TEST(a_bad_pair_is_named) {
    HcclTable table;
    Problem problem = {0};
    ck_assert_int_eq(hccl_parse_list(bad_lists[_i][0], "/list", &table, &problem), STATUS_INVALID);
    ck_assert_int_eq(problem.errors.count, 1);
    ck_assert_str_eq(problem.errors.items[0].pointer, "/list");
    ck_assert_ptr_nonnull(strstr(problem.errors.items[0].detail, bad_lists[_i][1]));
}
END_TEST

START_TEST(a_job_counts_its_choice) {
    const char *layout = JSON({"tp" : 4, "pp" : 2, "sequence_parallel" : true});
    /* In use: dp, dp_cp, mp, tp, pp and the whole job's. */
    ck_assert_double_eq(job_mib(ascend_job("llama-3.1-8b", 16, "\"default\"", layout)), 2 * 6 * 200);
    ck_assert_double_eq(job_mib(ascend_job("llama-3.1-8b", 16, "null", layout)), 2 * (10 + 200 + 10 + 32 + 8 + 200));
    ck_assert_double_eq(job_mib(ascend_job("llama-3.1-8b", 16, JSON({"tp" : 50}), layout)), 2 * (5 * 200 + 50));
    const JobSpec *spec = ascend_job("llama-3.1-8b", 16, "\"adaptive\"", layout);
    HcclArguments arguments = hccl_job_arguments(&spec->job, &spec->strategy);
    ck_assert_double_eq(job_mib(spec) * BYTES_PER_MIB, report_of(&arguments, "")->adaptive_bytes);
    ck_assert_double_eq(job_mib(ascend_job("llama-3.1-8b", 1, "\"default\"", "{}")), 0);
}
END_TEST

START_TEST(the_flags_set_what_is_counted) {
    const char *layout = JSON({"pp" : 4, "ep" : 8});
    HcclFlags flags;
    const JobSpec *spec = ascend_job("mixtral-8x7b", 32, "\"recommended\"", layout);
    double recommended_mib = job_mib(spec);
    hccl_job_flags(&spec->job, &spec->strategy, &flags);
    ck_assert(flags.adaptive);
    ck_assert_ptr_nonnull(strstr(flags.sizes, "exp:64;ep:64"));

    JobSpec manual = *spec;
    HcclTable table;
    ck_assert_int_eq(hccl_parse_list(flags.sizes, "", &table, NULL), STATUS_OK);
    manual.job.training.hccl_buffers.mode = HCCL_MANUAL;
    for (int group = 0; group < HCCL_GROUP_COUNT; group++) {
        manual.job.training.hccl_buffers.sizes_mib[group] = (int)table.values[group];
    }
    ck_assert_double_eq(job_mib(&manual), recommended_mib);

    spec = ascend_job("mixtral-8x7b", 32, "\"default\"", layout);
    hccl_job_flags(&spec->job, &spec->strategy, &flags);
    ck_assert(!flags.adaptive && flags.sizes[0] == '\0');
}
END_TEST

START_TEST(every_recommendation_is_a_valid_flag) {
    Random random = {7};
    for (int i = 0; i < 2000; i++) {
        HcclArguments arguments = plain_arguments();
        int *numbers[] = {&arguments.seq_len,        &arguments.hidden, &arguments.micro_batch, &arguments.heads,
                          &arguments.top_k,          &arguments.tp,     &arguments.cp,          &arguments.ep,
                          &arguments.ulysses_degree, &arguments.dp};
        for (int n = 0; n < COUNT_OF(numbers); n++) {
            *numbers[n] = random_between(&random, 1, 1 << random_between(&random, 0, 20));
        }
        arguments.cp_algo = random_between(&random, HCCL_CP_ULYSSES, HCCL_CP_KV_ALLGATHER);
        arguments.dispatcher = random_between(&random, DISPATCHER_ALLTOALL, DISPATCHER_ALLTOALL_SEQ);
        HcclTable recommended = hccl_recommended_mib(&arguments);
        HcclTable read;
        ck_assert_int_eq(hccl_parse_list(listed(recommended), "", &read, NULL), STATUS_OK);
        ck_assert_double_eq(read.values[HCCL_GROUP_TP], recommended.values[HCCL_GROUP_TP]);
        ck_assert((read.values[HCCL_GROUP_CP] > 0) == (arguments.cp > 1));
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_groups_are_numbered_as_their_names);
    tcase_add_test(tests, a_dense_job_gets_sizes_for_groups_that_it_lacks);
    tcase_add_test(tests, the_expert_group_is_too_small_under_skew);
    tcase_add_test(tests, a_ring_is_too_small_without_grouped_queries);
    tcase_add_test(tests, hybrid_groups_are_too_large_by_the_other_degree);
    tcase_add_test(tests, a_huge_message_does_not_get_a_huge_buffer);
    tcase_add_test(tests, lists_are_read_as_mindspeed_reads_them);
    tcase_add_loop_test(tests, a_bad_pair_is_named, 0, COUNT_OF(bad_lists));
    tcase_add_test(tests, a_job_counts_its_choice);
    tcase_add_test(tests, the_flags_set_what_is_counted);
    tcase_add_test(tests, every_recommendation_is_a_valid_flag);
}
