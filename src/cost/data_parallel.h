/* ZeRO and FSDP (Rajbhandari et al., arXiv 1910.02054; Zhao et al., arXiv 2304.11277): who holds and sends what. */
#pragma once

#include "meshplan/cost/layout.h"

/* Fills the layout's shard group and states, and adds per-micro-batch traffic to its costs. */
void data_parallel_price(Layout *layout);

/* The sum of a rank's states, with a tied or MTP embedding held once or twice as the pipeline needs. */
PieceState data_parallel_rank_state(const Layout *layout, const RankLoad *load);

/* A piece's whole weights, as ZeRO 3 gathers them. */
double data_parallel_weight_bytes(const PieceHoldings *holdings);
