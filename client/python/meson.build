# This folder of the build, like the installed one, is what `--python` puts on PYTHONPATH.
python_folder = get_option('libdir') / 'heaptap' / 'python'
fs = import('fs')
fs.copyfile('sitecustomize.py', install: true, install_dir: python_folder)

# The core is linked in, so the module stands alone. Under the shim, its calls bind to the shim's.
python_sources = files('allocators.c', 'attach.c', 'domains.c', 'module.c', 'provider.c', 'sites.c',
                       'tags.c', 'traces.c')

pythons = []
foreach name : get_option('python_interpreters')
  pythons += find_program(name)
endforeach
is_python_required = get_option('python').enabled() or pythons.length() > 0
if pythons.length() == 0 and not meson.is_cross_build()
  usual_python = find_program('/usr/bin/python3', 'python3', required: get_option('python'))
  pythons = usual_python.found() ? [usual_python] : []
endif

python_builds = {}
python_paths = []
foreach python : pythons
  probe = run_command(python, files('probe.py'), check: false)
  complaint = 'cannot build for @0@: @1@'.format(python.full_path(), probe.stderr().strip())
  if probe.returncode() == 0
    facts = probe.stdout().strip().split('\n')
    python_paths += python.full_path()
    if facts[0] not in python_builds
      python_builds += {facts[0]: ['-isystem', facts[1], '-isystem', facts[2]]}
    endif
  elif is_python_required
    error(complaint)
  else
    message(complaint)
  endif
endforeach

# The tests run each of these.
configure_file(output: 'interpreters.txt', capture: true, command: ['echo', ':'.join(python_paths)])

subdir('heaptap')
