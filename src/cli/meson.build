sources += files(
  'admit.c', 'arguments.c', 'backup.c', 'calibrate.c', 'calibration_input.c', 'calibration_report.c',
  'calibration_target.c', 'calibrations.c', 'client.c', 'command.c', 'compare.c', 'comparison_report.c', 'devices.c',
  'estimate.c', 'export.c', 'figures.c', 'hccl.c', 'health.c', 'import.c', 'models.c', 'openapi.c', 'plan.c',
  'presets.c', 'pricing.c', 'report.c', 'report_estimate.c', 'report_plan.c', 'schedule.c', 'serve.c', 'size.c',
  'spec_input.c', 'table.c', 'tune.c', 'upload.c',
)
