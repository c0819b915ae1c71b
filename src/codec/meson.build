sources += files(
  'admission.c', 'calibration.c', 'calibration_models.c', 'comparison.c', 'estimate.c', 'fields.c', 'hccl.c',
  'huggingface.c', 'huggingface_families.c', 'huggingface_layers.c', 'json_build.c', 'json_dump.c', 'json_guard.c',
  'json_parse.c', 'placement.c', 'problem.c', 'runs.c', 'runs_table.c', 'schedule_chrome.c', 'schedule_json.c',
  'schedule_read.c', 'schedule_svg.c', 'schedule_text.c', 'schedule_writer.c', 'sizing.c', 'sizing_request.c', 'spec.c',
  'spec_cluster.c', 'spec_labels.c', 'spec_model.c', 'spec_presets.c', 'spec_search.c', 'spec_strategy.c',
  'spec_training.c', 'spellings.c',
)
