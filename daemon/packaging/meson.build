# bash-completion loads a file by the name of the command.
foreach name : ['heaptap', 'heaptapd']
  install_data('completion.bash',
    rename: name,
    install_dir: get_option('datadir') / 'bash-completion/completions',
  )
endforeach
