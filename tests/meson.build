check = dependency('check', required: false)
if not check.found()
  subdir_done()
endif

fs = import('fs')
test_headers = include_directories('.')
support_sources = run_command('sh', '-c', 'find support -name "*.c" ! -name main.c | sort', check: true).stdout().split()
support_library = static_library('support', support_sources, include_directories: test_headers,
                                 dependencies: [core, check], build_by_default: false)
support = declare_dependency(link_with: support_library, include_directories: test_headers, dependencies: [core, check])
test_main = static_library('test_main', 'support/main.c', dependencies: support, build_by_default: false)
test_environment = {'MESHPLAN_PROGRAM': program.full_path(), 'MESHPLAN_SOURCE_ROOT': meson.project_source_root()}

foreach file : run_command('sh', '-c', 'ls */test_*.c', check: true).stdout().split()
  name = fs.parent(file) + '_' + fs.stem(file).substring(5)
  test(name, executable('test_' + name, file, link_whole: test_main, dependencies: support, build_by_default: false),
       suite: fs.parent(file), env: test_environment, depends: program, timeout: 900)
endforeach

foreach file : run_command('sh', '-c', 'ls bench/bench_*.c 2>/dev/null; true', check: true).stdout().split()
  benchmark(fs.stem(file).substring(6), executable(fs.stem(file), file, dependencies: support, build_by_default: false),
            env: test_environment, depends: program, timeout: 1800, verbose: true)
endforeach

foreach file : run_command('sh', '-c', 'ls bench/bench_*.sh 2>/dev/null; true', check: true).stdout().split()
  benchmark(fs.stem(file).substring(6), find_program(file), env: test_environment, depends: program, timeout: 1800,
            verbose: true)
endforeach

if get_option('fuzz')
  foreach file : run_command('sh', '-c', 'ls fuzz/fuzz_*.c 2>/dev/null; true', check: true).stdout().split()
    executable(fs.stem(file), file, dependencies: core, link_args: '-fsanitize=fuzzer')
  endforeach
endif
