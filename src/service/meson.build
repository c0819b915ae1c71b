sources += files(
  'admissions.c', 'calibration_catalog.c', 'calibration_exports.c', 'calibration_files.c', 'calibration_fits.c',
  'calibration_uploads.c', 'calibrations.c', 'metrics.c', 'plan_body.c', 'plan_cache.c', 'plan_search.c',
  'plan_submit.c', 'plans.c', 'schedules.c', 'service.c', 'sizings.c', 'waiters.c',
)
