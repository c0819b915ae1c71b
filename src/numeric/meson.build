sources += files(
  'levenberg_marquardt.c', 'nnls.c', 'statistics.c',
)
