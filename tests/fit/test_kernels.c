#include "fit/fitting.h"

static double peak_flops(void) {
    return 1e12 * device_preset_find("h100-sxm-80gb")->bf16_tflops;
}

static void add_gemm(int m, int n, int k, Dtype dtype, double efficiency) {
    Sample sample = sample_of_kind(SAMPLE_GEMM, ORIGIN_TRAINING);
    sample.dtype = dtype;
    sample.batch = 1;
    sample.m = m;
    sample.n = n;
    sample.k = k;
    sample.time_s = sample_flops(&sample) / peak_flops() / efficiency;
    add_sample(sample);
}

static void add_attention(int seq_len, double efficiency) {
    Sample sample = sample_of_kind(SAMPLE_ATTENTION, ORIGIN_TRAINING);
    sample.dtype = DTYPE_BF16;
    sample.batch = 2;
    sample.seq_len = sample.kv_len = seq_len;
    sample.heads = sample.kv_heads = 32;
    sample.head_dim = 128;
    sample.causal = true;
    sample.time_s = sample_flops(&sample) / peak_flops() / efficiency;
    add_sample(sample);
}

START_TEST(gemm_efficiency_is_recovered_by_shape) {
    GemmModel truth = {0.55, 200, 400, .launch_flops = 3e9};
    Random random = {3};
    for (int i = 0; i < 40; i++) {
        int m = 256 << random_between(&random, 0, 6);
        int n = 256 << random_between(&random, 0, 6);
        int k = 256 << random_between(&random, 0, 6);
        add_gemm(m, n, k, DTYPE_BF16, gemm_model_efficiency(&truth, m, n, k) * noise(&random, 0.04));
    }
    add_gemm(4096, 4096, 4095, DTYPE_FP32, 0.05);
    add_gemm(4096, 4096, 4094, DTYPE_BF16, 3);
    fit_h100();
    double efficiency = 0;
    ck_assert_int_eq(calibration_gemm_efficiency(&fit.calibration, 6000, 5000, 7000, false, &efficiency),
                     SOURCE_FITTED);
    assert_within(efficiency, gemm_model_efficiency(&truth, 6000, 5000, 7000), 0.03);
    calibration_gemm_efficiency(&fit.calibration, 700, 3000, 500, false, &efficiency);
    assert_within(efficiency, gemm_model_efficiency(&truth, 700, 3000, 500), 0.05);
    ck_assert_int_eq(fit.calibration.gemm[0].evidence.samples, 40);
    ck_assert_int_eq(calibration_gemm_efficiency(&fit.calibration, 700, 3000, 500, true, &efficiency), SOURCE_BUILT_IN);
    ck_assert(notes_contain(&fit.warnings, "faster_than_peak"));
}
END_TEST

START_TEST(fast_small_gemms_promise_nothing_for_large_ones) {
    add_gemm(1024, 768, 768, DTYPE_BF16, 0.8);
    fit_h100();
    double efficiency = 0;
    ck_assert_int_eq(calibration_gemm_efficiency(&fit.calibration, 32768, 32768, 32768, false, &efficiency),
                     SOURCE_EXTRAPOLATED);
    assert_within(efficiency,
                  2 * pow(8192, 3) / cost_gemm_time_s(&fit.cluster.device, 8192, 8192, 8192, false) / peak_flops(),
                  0.01);
}
END_TEST

START_TEST(attention_efficiency_is_recovered_by_length_pass_and_head) {
    for (int seq_len = 512; seq_len <= 32768; seq_len *= 2) {
        add_attention(seq_len, 0.35 / (1 + 1500.0 / seq_len));
    }
    fit_h100();
    double efficiency = 0;
    ck_assert_int_eq(calibration_attention_efficiency(&fit.calibration, 3000, 128, false, &efficiency), SOURCE_FITTED);
    assert_within(efficiency, 0.35 / 1.5, 0.02);
    ck_assert_int_eq(calibration_attention_efficiency(&fit.calibration, 3000, 128, true, &efficiency), SOURCE_BUILT_IN);
    ck_assert_int_eq(calibration_attention_efficiency(&fit.calibration, 3000, 64, false, &efficiency), SOURCE_BUILT_IN);
}
END_TEST

START_TEST(kernels_that_no_model_explains_stay_built_in) {
    add_attention(2048, 0.6);
    add_attention(4096, 0.1);
    add_gemm(4096, 4096, 4096, DTYPE_BF16, 0.6);
    fit_h100();
    ck_assert_int_eq(fit.calibration.attention[1][0].evidence.samples, 0);
    ck_assert(notes_contain(&fit.warnings, "erratic_kernels"));
}
END_TEST

START_TEST(overlap_is_the_hidden_share_of_each_dimensions_time) {
    Sample sample = sample_of_kind(SAMPLE_OVERLAP, ORIGIN_TRAINING);
    sample.dimension = DIMENSION_DP;
    sample.count = 30;
    sample.total_s = sample.overlapped_s = 0.01;
    add_sample(sample);
    sample.count = 1;
    sample.total_s = 0.1;
    sample.overlapped_s = 0;
    add_sample(sample);
    fit_h100();
    double share = 0;
    ck_assert_int_eq(calibration_overlap(&fit.calibration, DIMENSION_DP, &share), SOURCE_FITTED);
    assert_within(share, 0.75, 1e-9);
    ck_assert_int_eq(calibration_overlap(&fit.calibration, DIMENSION_TP, &share), SOURCE_BUILT_IN);
    ck_assert(!notes_contain(&fit.warnings, "no_overlap"));
    add_sample(sample);
    fit_h100();
    ck_assert(notes_contain(&fit.warnings, "no_overlap"));
}
END_TEST

/* At 16 MB a step sends for 1 ms, attends for 0.4 ms forward or 1.2 ms backward, and merges for 0.08 ms. */
static void add_ring_steps(double hidden_share) {
    for (int i = 0; i < 8; i++) {
        Sample step = sample_of_kind(SAMPLE_RING_STEP, ORIGIN_TRAINING);
        double scale = 1 << i / 2;
        step.ranks = step.nodes = 2;
        step.backward = i % 2 == 1;
        step.bytes = 16e6 * scale;
        step.total_s = step.time_s = 1e-3 * scale;
        step.overlapped_s = hidden_share * step.time_s;
        step.attention_s = (step.backward ? 1.2e-3 : 0.4e-3) * scale;
        step.vector_s = 0.08e-3 * scale;
        add_sample(step);
    }
}

START_TEST(a_ring_step_exposes_its_time_less_what_overlapped) {
    add_ring_steps(0.3);
    fit_h100();
    assert_within(calibration_ring_exposed_s(&fit.calibration, 32e6, true), 1.4e-3, 0.01);
    double value = 0;
    calibration_overlap(&fit.calibration, DIMENSION_CP, &value);
    assert_within(value, 0.3, 1e-6);
    ck_assert_int_eq(calibration_ring_vector_time(&fit.calibration, &value), SOURCE_FITTED);
    assert_within(value, 0.08e-3 / 16e6, 0.01);
    assert_within(predicted_s(COLLECTIVE_SEND_RECV, 48e6, 2, 2), 3e-3, 0.01);
}
END_TEST

START_TEST(without_overlap_samples_it_exposes_what_attention_fails_to_hide) {
    add_ring_steps(0);
    fit_h100();
    assert_within(calibration_ring_exposed_s(&fit.calibration, 32e6, false), 1.2e-3, 0.02);
    ck_assert_double_eq(calibration_ring_exposed_s(&fit.calibration, 32e6, true), 0);
    double share = 0;
    ck_assert_int_eq(calibration_overlap(&fit.calibration, DIMENSION_CP, &share), SOURCE_BUILT_IN);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, gemm_efficiency_is_recovered_by_shape);
    tcase_add_test(tests, fast_small_gemms_promise_nothing_for_large_ones);
    tcase_add_test(tests, attention_efficiency_is_recovered_by_length_pass_and_head);
    tcase_add_test(tests, kernels_that_no_model_explains_stay_built_in);
    tcase_add_test(tests, overlap_is_the_hidden_share_of_each_dimensions_time);
    tcase_add_test(tests, a_ring_step_exposes_its_time_less_what_overlapped);
    tcase_add_test(tests, without_overlap_samples_it_exposes_what_attention_fails_to_hide);
}
