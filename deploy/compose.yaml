# One server, with Prometheus and Grafana. See docs/deployment.md.
#   deploy/make-secrets deploy/secrets localhost
#   docker compose --file deploy/compose.yaml up --detach
name: jagfeed

services:
  jagfeed:
    image: jagfeed:0.1.0
    build:
      context: ..
      target: cpu
    environment:
      JAGFEED_TLS_CERT: /run/secrets/tls.crt
      JAGFEED_TLS_KEY: /run/secrets/tls.key
      JAGFEED_WRITE_TOKEN_FILE: /run/secrets/writers
      JAGFEED_READ_TOKEN_FILE: /run/secrets/readers
      # For Prometheus. The port is not published.
      JAGFEED_METRICS_LISTEN: 0.0.0.0:7456
      JAGFEED_METRICS_PUBLIC: "true"
    secrets: [tls.crt, tls.key, writers, readers]
    ports: ["${JAGFEED_PUBLISH:-127.0.0.1:7455}:7455"]
    volumes: ["data:/jagfeed-data"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/jagfeed.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    secrets: [grafana-password]
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/jagfeed.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/jagfeed.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

secrets:
  tls.crt: {file: secrets/tls.crt}
  tls.key: {file: secrets/tls.key}
  writers: {file: secrets/writers}
  readers: {file: secrets/readers}
  grafana-password: {file: secrets/grafana-password}

volumes:
  data:
  prometheus:
  grafana:
