# Prometheus: each heap's totals, and the daemon's own cost.
scrape_configs:
  - job_name: heaptap
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/heaptap/token
    static_configs:
      - targets: ["web-1:6060"]
