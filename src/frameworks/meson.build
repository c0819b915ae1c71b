sources += files(
  'deepspeed.c', 'draft.c', 'export.c', 'import.c', 'kubernetes.c', 'launch.c', 'megatron/flags.c', 'megatron/import.c',
  'megatron/lists.c', 'megatron/model.c', 'megatron/stages.c', 'megatron/unread.c', 'megatron/write.c',
  'megatron/write_model.c', 'megatron/write_stages.c', 'mindformers/config.c', 'mindformers/import.c',
  'mindformers/model.c', 'mindformers/stages.c', 'mindformers/write.c', 'mindformers/write_model.c', 'quote.c',
  'script.c', 'shell/arithmetic.c', 'shell/builtins.c', 'shell/conditions.c', 'shell/grammar.c', 'shell/reader.c',
  'shell/simple.c', 'shell/strings.c', 'shell/words.c', 'torchtitan/model.c', 'torchtitan/write.c', 'yaml_tree.c',
)
