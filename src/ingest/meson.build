sources += files(
  'activity.c', 'ascend.c', 'ascend_join.c', 'ascend_json.c', 'ascend_table.c', 'benchmark_log.c', 'chrome_trace.c',
  'containers.c', 'fold.c', 'groups.c', 'hccl_test.c', 'ingest.c', 'nccl_tests.c', 'plain_samples.c', 'pytorch.c',
  'pytorch_links.c', 'pytorch_ops.c', 'reading.c', 'scanner.c', 'sheet.c', 'span.c', 'stream.c', 'table.c',
  'trace_event.c', 'vocabulary.c', 'wrappers.c',
)
