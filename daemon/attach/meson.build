daemon_sources += files(
  'access.c',
  'attach_calls.c',
  'custom_allocators.c',
  'custom_hooks.c',
  'custom_launch.c',
  'custom_search.c',
  'custom_signature.c',
  'custom_warnings.c',
  'functions/inlining.c',
  'functions/libraries.c',
  'functions/prototype.c',
  'functions/searched_module.c',
  'functions/value_type.c',
  'functions/wanted_name.c',
  'filters.c',
  'namespace_socket.c',
  'payload.c',
  'python.c',
)

daemon_sources += files(
  'gates/gates.c',
  'gates/image.c',
  'gates/patches.c',
  'gates/slack.c',
  'gates/stub.c',
  'steps/attacher.c',
  'steps/handover.c',
  'steps/hook_search.c',
  'steps/plan.c',
)
if host_machine.cpu_family() == 'x86_64'
  daemon_sources += files('gates/stub.S')
endif
