sources += files(
  'bound.c', 'memory.c', 'order.c', 'peaks.c', 'program.c', 'recipes.c', 'run.c', 'shape.c', 'simulator.c',
  'timeline.c',
)
