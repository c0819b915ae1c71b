sources += files(
  'backup.c', 'calibrations.c', 'plans.c', 'sql.c', 'store.c', 'traces.c',
)
