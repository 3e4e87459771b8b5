# The benchmark compiles its other programs itself. This one needs the daemon's library.
executable('intake_rate', 'tools/intake_rate.c', dependencies: daemon_dep,
           build_by_default: not get_option('tests').disabled())
