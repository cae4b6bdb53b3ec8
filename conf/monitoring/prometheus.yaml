# Scrapes one Paddock host. Merge it into your prometheus.yml; relative paths start at that file's folder.
rule_files:
  - alerts.yaml
scrape_configs:
  - job_name: paddock  # the alerts look for this name
    scrape_interval: 15s
    authorization:
      credentials_file: paddock-read.token  # a copy of the host's api.read_token_file
    static_configs:
      - targets: ["127.0.0.1:7700"]  # api.listen; with api.tls, add `scheme: https`
