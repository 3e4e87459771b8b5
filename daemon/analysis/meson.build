subdir('select')
subdir('totals')
subdir('verdicts')
