if cc.get_define('__GLIBC_MINOR__', prefix: '#include <features.h>').version_compare('< 28')
  error('heaptap needs glibc 2.28 or later')
endif

# Before glibc 2.34 these are libraries of their own.
libc_parts = [dependency('threads'), cc.find_library('dl', required: false)]

public_include = include_directories('include')
client_args = ['-fno-plt', '-DHEAPTAP_NO_INLINE']

# Adapters link these too.
loader_sources = common_sources + files(
  'base/block_order.c',
  'base/block_table.c',
  'base/clock.c',
  'base/lock.c',
  'base/pages.c',
  'base/scratch.c',
  'base/system.c',
  'base/thread.c',
  'loader/guard.c',
  'loader/libc.c',
  'loader/library.c',
  'loader/module.c',
  'loader/module_list.c',
  'loader/notes.c',
  'loader/redirect.c',
)

core_sources = files(
  'stream/channel.c',
  'stream/chunks.c',
  'stream/journal.c',
  'stream/socket.c',
  'unwind/capture.c',
  'unwind/modules.c',
  'unwind/names.c',
  'unwind/readable.c',
  'unwind/rule_cache.c',
  'unwind/trail.c',
  'unwind/unwinder.c',
  'unwind/walk_plain.c',
  'session/aside.c',
  'session/blocks.c',
  'session/blocks_in_bulk.c',
  'session/callbacks.c',
  'session/countdown.c',
  'session/heaps.c',
  'session/heritage.c',
  'session/listing.c',
  'session/live_set.c',
  'session/presence.c',
  'session/recorder.c',
  'session/sampler.c',
  'session/sandbox.c',
  'session/session.c',
  'session/shards.c',
  'exact/checks.c',
  'exact/exact.c',
  'exact/findings.c',
  'exact/queries.c',
  'exact/store.c',
  'api/core.c',
  'api/entries.c',
  'api/heap_profile.c',
  'api/heaptap.c',
  'api/start_up.c',
  'api/watched_calls.c',
)

can_cache_rules = host_machine.cpu_family() == 'x86_64'
if get_option('unwinder') == 'cached' and not can_cache_rules
  error('the cached unwinder is for x86-64; use -Dunwinder=portable')
endif
if can_cache_rules
  core_sources += files('unwind/goroutine.c')
endif
if can_cache_rules and get_option('unwinder') != 'portable'
  client_args += '-DHEAPTAP_CACHED_UNWINDER'
  core_sources += files(
    'cfi/cfi.c',
    'cfi/entry.c',
    'cfi/expression.c',
    'cfi/reader.c',
    'cfi/row.c',
    'unwind/rule.c',
    'unwind/stepper_cfi.c',
    'unwind/walk_cached.c',
  )
  unwind_headers = []
else
  # libunwind is loaded at run time, so only its headers are needed here.
  unwind_headers = dependency('libunwind-generic').partial_dependency(compile_args: true, includes: true)
  core_sources += files('unwind/stepper_libunwind.c')
endif

client_internals = declare_dependency(
  compile_args: client_args,
  include_directories: [top_include, public_include],
  dependencies: [unwind_headers, libc_parts],
)

# core.c refers to a variable from assembly, which link-time optimisation cannot see.
internal_library = {
  'dependencies': client_internals,
  'gnu_symbol_visibility': 'hidden',
  'override_options': ['b_lto=false'],
  'pic': true,
}
loader_library = static_library('loader', loader_sources, kwargs: internal_library)

# Nothing starts this one: the shim and the unit tests do that themselves.
core_library = static_library('core', core_sources, link_whole: loader_library, kwargs: internal_library)
started_core = static_library('started-core', 'api/constructor.c', link_whole: core_library,
                              kwargs: internal_library)

# Lazy binding would run the loader, on the caller's stack, in the middle of a sample.
client_link_args = ['-Wl,-z,now', '-Wl,-z,nodelete']

# The shim takes no version script: a symbol without a version stands in for every version.
api_script = meson.current_source_dir() / 'packaging/api.map'
api_link_args = ['-Wl,--version-script=' + api_script]

libheaptap = shared_library('heaptap',
  link_whole: started_core,
  link_args: client_link_args + api_link_args,
  link_depends: api_script,
  version: '1.0.0',
  install: true,
)

# The static library is one object whose internal names are local, so that they cannot clash with
# the program's and its constructor is always linked.
link_into_object = [cc.cmd_array(), '-r', '-nostdlib', '-Wl,--whole-archive', '@INPUT@',
                    '-Wl,--no-whole-archive', '-lgcc', '-o', '@OUTPUT@']
objcopy = find_program('objcopy')
localize_hidden = [objcopy, '--localize-hidden', '@INPUT@', '@OUTPUT@']
core_object = custom_target('core-object',
  input: started_core,
  output: 'core-linked.o',
  command: link_into_object,
)
sealed_object = custom_target('sealed-object',
  input: core_object,
  output: 'heaptap.o',
  command: localize_hidden,
)
libheaptap_static = static_library('heaptap', sealed_object, link_language: 'c', install: true)

if builds_shim
  shim_parts = [core_library]
  if host_machine.cpu_family() == 'x86_64'
    careful_hook = static_library('careful-hook', 'hooks/careful.c',
      c_args: '-mgeneral-regs-only',
      kwargs: internal_library,
    )
    shim_parts += static_library('hooks',
      files(
        'hooks/calls.S',
        'hooks/hooks.c',
        'hooks/launch.c',
        'hooks/trampoline.c',
        'loader/code.c',
        'loader/executable.c',
        'shim/attached.c',
      ),
      link_whole: careful_hook,
      kwargs: internal_library,
    )
  endif

  shim_library = static_library('shim', hook_sources,
    files(
      'loader/preload.c',
      'malloc/allocator.c',
      'malloc/clearing.c',
      'malloc/exec.c',
      'malloc/exec_queue.c',
      'malloc/exit.c',
      'malloc/free.c',
      'malloc/glibc.c',
      'malloc/malloc.c',
      'malloc/mmap.c',
      'malloc/process.c',
      'malloc/shim.c',
      'malloc/wrappers.c',
      'shim/preloaded.c',
    ),
    c_args: '-fno-builtin-malloc',
    link_whole: shim_parts,
    kwargs: internal_library,
  )

  # The shim must load beside any C library, so it is linked against none and its imports are weak.
  # It binds them itself, hence `norelro`. `initfirst` starts it before others can allocate.
  shim_object = custom_target('shim-object',
    input: shim_library,
    output: 'shim-linked.o',
    command: link_into_object,
  )
  weak_shim_object = custom_target('weak-shim-object',
    input: shim_object,
    output: 'shim.o',
    command: [objcopy, '--weaken', '@INPUT@', '@OUTPUT@'],
  )
  shim_link_args = client_link_args + ['-nostdlib', '-Wl,-z,norelro', '-Wl,-z,initfirst']
  malloc_shim = shared_library('heaptap-malloc', weak_shim_object,
    link_language: 'c',
    link_args: shim_link_args,
    override_options: ['b_lundef=false'],
    install: true,
  )
endif

install_headers('include/heaptap/heap_profile.h', 'include/heaptap/heaptap.h',
                'include/heaptap/heaptap.hpp', subdir: 'heaptap')
install_headers('include/heaptap/disabled/heap_profile.h', 'include/heaptap/disabled/heaptap.h',
                subdir: 'heaptap/disabled')
install_headers('include/heaptap/inline/heap_profile.h', subdir: 'heaptap/inline')
install_headers('include/perfetto/heap_profile.h', subdir: 'perfetto')
import('pkgconfig').generate(
  name: 'heaptap',
  description: 'Reports allocations to the heaptap heap profiler',
  libraries: ['-L${libdir}', '-lheaptap'],
)
subdir('packaging')

heaptap_dep = declare_dependency(link_with: libheaptap, include_directories: public_include)
meson.override_dependency('heaptap', heaptap_dep)

if get_option('memtrack')
  subdir('memtrack')
endif
subdir('ocaml')

if not get_option('python').disabled()
  subdir('python')
endif
