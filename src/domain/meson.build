sources += files(
  'calibration.c', 'cluster.c', 'collective.c', 'device_presets.c', 'link_scaling.c', 'model.c', 'model_presets.c',
  'placement.c', 'rules.c', 'rules_arithmetic.c', 'rules_common.c', 'rules_export.c', 'rules_megatron.c',
  'rules_mindformers.c', 'rules_mindspeed.c', 'rules_pytorch.c', 'rules_titan_versions.c', 'rules_warnings.c', 'run.c',
  'sample.c', 'strategy.c', 'training.c',
)
