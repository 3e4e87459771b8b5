# The page's files become string literals in files.h. The scripts share one scope, in this order.
viewer_files = {
  'VIEWER_BODY': ['body.html'],
  'VIEWER_STYLE': ['style.css'],
  'VIEWER_SCRIPT': [
    'data.js',
    'wording.js',
    'dom.js',
    'lists.js',
    'names.js',
    'view.js',
    'picks.js',
    'scene.js',
    'functions.js',
    'search.js',
    'boxes.js',
    'flamegraph.js',
    'explorer.js',
    'timeline.js',
    'layers.js',
    'table.js',
    'details.js',
    'notices.js',
    'answers.js',
    'breakdown.js',
    'controls.js',
    'page.js',
  ],
}

viewer_literals = configuration_data()
foreach macro, names : viewer_files
  text = ''
  foreach name : names
    text += import('fs').read(name)
  endforeach
  text = text.replace('\\', '\\\\').replace('"', '\\"').replace('?', '\\?').replace('\n', '\\n')
  viewer_literals.set(macro, '"' + text + '"')
endforeach
configure_file(output: 'files.h', configuration: viewer_literals)
