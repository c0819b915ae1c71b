/* What a fit learned about one cluster, and the look-ups through which it replaces the cost model's own figures. */
#pragma once

#include <stdbool.h>

#include "meshplan/domain/collective.h"

/* Factors on the built-in times and sizes, fitted to whole runs; 1 changes nothing. */
typedef enum {
    MULTIPLIER_COMPUTE, /* every kernel */
    MULTIPLIER_GEMM,
    MULTIPLIER_ATTENTION,
    MULTIPLIER_ELEMENTWISE,
    MULTIPLIER_HOST,
    MULTIPLIER_INTRA_NODE,
    MULTIPLIER_INTER_NODE,
    MULTIPLIER_ACTIVATION_BYTES,
    MULTIPLIER_ALLOCATOR_SLACK,
    MULTIPLIER_COUNT
} Multiplier;

typedef struct {
    char name[64];
    int version;
    char device[48];
    int devices_per_node;
    double multipliers[MULTIPLIER_COUNT];
    double memory_margin_bytes; /* added to the built-in safety margin; may be negative */
    double time_error;          /* held-out mean absolute relative errors on runs; 0 when there were none */
    double memory_error;
} Calibration;

/* Each look-up gives SOURCE_BUILT_IN, and leaves its result alone, when the fit has nothing to say. */

/* `bytes` is nccl-tests' size. */
Source calibration_collective_time(const Calibration *calibration, Collective collective, double bytes, int ranks,
                                   int nodes, double *time_s);

/* Shares of the device's peak FLOP/s. Attention FLOPs count the causal half only, and backward 2.5 times forward. */
Source calibration_gemm_efficiency(const Calibration *calibration, double m, double n, double k, bool fp8,
                                   double *efficiency);
Source calibration_attention_efficiency(const Calibration *calibration, double seq_len, int head_dim, bool backward,
                                        double *efficiency);

/* The share of a dimension's communication that compute hides. */
Source calibration_overlap(const Calibration *calibration, Dimension dimension, double *hidden_share);

/* The vector work between two steps of ring attention, per byte of keys and values sent. */
Source calibration_ring_vector_time(const Calibration *calibration, double *seconds_per_byte);
