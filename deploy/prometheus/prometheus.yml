global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: fuseline
    static_configs:
      - targets: [ingest1:8081, ingest2:8081, fuser1:8081, fuser2:8081, fuser-p0:8081, auditor:8081, archivist1:8081, archivist2:8081]
