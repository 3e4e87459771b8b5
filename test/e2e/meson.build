executable('decoder_tool', 'attach/programs/decoder_tool.c', dependencies: daemon_dep)
executable('freeze_tool', 'leaks/programs/freeze_tool.c', dependencies: daemon_dep)
executable('symbolize_tool', 'symbols/programs/symbolize_tool.c', dependencies: daemon_dep)
executable('staged_profile', 'reports/programs/staged_profile.c', dependencies: daemon_dep)
executable('staged_accounts', 'resident/programs/staged_accounts.c', dependencies: daemon_dep)
executable('jemalloc_walk_tool', 'resident/programs/jemalloc_walk_tool.c', dependencies: daemon_dep)
executable('glibc_walk_tool', 'resident/programs/glibc_walk_tool.c', dependencies: daemon_dep)
if builds_shim
  subdir('support/shims')
endif

pytest = find_program('pytest-3', 'pytest', required: get_option('tests'))
if not pytest.found()
  subdir_done()
endif

pytest_arguments = ['-q', '-ra', '-p', 'no:cacheprovider', meson.current_source_dir(),
                    files('../lint/test_layout.py')]
if run_command(pytest, '--help', check: false).stdout().contains('--numprocesses')
  pytest_arguments += '--numprocesses=auto'
endif

test('e2e', pytest,
  args: pytest_arguments,
  env: {'HEAPTAP_BUILD': meson.project_build_root(), 'PYTHONDONTWRITEBYTECODE': '1'},
  suite: 'e2e',
  is_parallel: false,
  timeout: 1800,
)
