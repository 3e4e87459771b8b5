if get_option('examples')
  subdir('examples')
endif
if get_option('tools')
  subdir('man')
endif
