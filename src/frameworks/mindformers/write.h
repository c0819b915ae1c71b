/* The model's part of a MindFormers config. */
#pragma once

#include "frameworks/launch.h"

/* The legacy Llama class builds plain shapes, Mixtral's too; the mcore classes of Qwen3 and DeepSeek build the rest. */
bool mindformers_is_legacy(const Model *model);

/* Goes on with the keys of model_config. */
void mindformers_write_model(Launch *launch, Buffer *out);
