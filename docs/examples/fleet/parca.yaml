# Parca: a series for each process name and heap. Add this to the rest of its config.
scrape_configs:
  - job_name: heaptap
    scrape_interval: 15s
    params:
      fold: ["1"]
    authorization:
      credentials_file: /etc/heaptap/token
    http_sd_configs:
      - url: http://web-1:6060/targets
        authorization:
          type: Bearer
          credentials_file: /etc/heaptap/token
    relabel_configs:
      - source_labels: [__meta_heaptap_prefix]
        target_label: __profile_path__
        replacement: ${1}/debug/pprof/allocs
    profiling_config:
      pprof_config:
        memory: {enabled: true}
        process_cpu: {enabled: false}
        goroutine: {enabled: false}
        block: {enabled: false}
        mutex: {enabled: false}
