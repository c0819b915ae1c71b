sources += files(
  'buffer.c', 'clock.c', 'file.c', 'give_way.c', 'hash.c', 'log.c', 'problem.c', 'resources.c', 'text.c',
)
