sources += files(
  'pool.c',
)
