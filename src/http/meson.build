sources += files(
  'access.c', 'admissions.c', 'body.c', 'calibrations.c', 'connections.c', 'dashboard.c', 'estimates.c', 'frameworks.c',
  'hccl.c', 'listener.c', 'observe.c', 'openapi.c', 'operations.c', 'plans.c', 'presets.c', 'query.c', 'reply.c',
  'request.c', 'routes.c', 'schedules.c', 'server.c', 'sizings.c', 'status.c', 'tls.c',
)
