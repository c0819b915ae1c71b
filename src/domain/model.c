#include "meshplan/domain/model.h"

#include <stddef.h>

const char *const mlp_kind_names[] = {"swiglu", "gelu", NULL};
const char *const norm_kind_names[] = {"rms", "layer", NULL};
const char *const qk_norm_names[] = {"none", "head", "projection", NULL};
const char *const window_kind_names[] = {"sliding", "chunked", NULL};

static bool ends_period(int layer, int period) {
    return period > 0 && (layer + 1) % period == 0;
}

LayerKind model_layer_kind(const Model *model, int layer) {
    Mixer mixer = MIXER_FULL;
    if (model->linear_attention.value_heads > 0 && !ends_period(layer, model->linear_attention.full_every)) {
        mixer = MIXER_LINEAR;
    } else if (model->window.tokens > 0 && layer >= model->window.full_layers &&
               !ends_period(layer, model->window.full_every)) {
        mixer = MIXER_WINDOW;
    }
    const MoeShape *moe = &model->moe;
    bool has_experts = moe->experts > 0 && layer >= moe->dense_layers;
    return layer_kind(mixer, has_experts && (moe->every <= 1 || ends_period(layer, moe->every)));
}

const char *layer_kind_name(LayerKind kind) {
    static const char *const names[LAYER_KIND_COUNT] = {"attention+mlp", "attention+moe", "window+mlp",
                                                        "window+moe",    "linear+mlp",    "linear+moe"};
    return names[kind];
}
