# Two replicas behind nginx, with Redis and Prometheus. From this folder:
#   export UPSTREAM_URL=https://api.openai.com/v1
#   export TURNFOLD_ADMIN_TOKEN=$(openssl rand -hex 16) REDIS_PASSWORD=$(openssl rand -hex 16)
#   docker compose up --build

name: turnfold

x-replica: &replica
  build: ../..
  command: [--config, /etc/turnfold.yaml]
  environment:
    UPSTREAM_URL: ${UPSTREAM_URL:?the provider's base URL, /v1 included}
    TURNFOLD_ADMIN_TOKEN: ${TURNFOLD_ADMIN_TOKEN:?any long random text}
    REDIS_URL: redis://:${REDIS_PASSWORD:?random letters and digits}@redis:6379/0
  volumes: [./turnfold.yaml:/etc/turnfold.yaml:ro]
  depends_on: [redis]
  restart: unless-stopped
  stop_grace_period: 10m                  # running streams may finish

services:
  turnfold-1:
    <<: *replica
    ports: [127.0.0.1:8791:8787]          # its dashboard

  turnfold-2:
    <<: *replica
    ports: [127.0.0.1:8792:8787]

  nginx:
    image: nginx:stable
    ports: [127.0.0.1:8787:8787]          # add TLS before you open this to a network: requests carry keys
    volumes: [./nginx.conf:/etc/nginx/conf.d/default.conf:ro]
    depends_on: [turnfold-1, turnfold-2]
    restart: unless-stopped

  redis:
    image: redis:7
    command: >-
      redis-server --requirepass ${REDIS_PASSWORD} --appendonly yes
      --maxmemory 256mb --maxmemory-policy volatile-lru
    volumes: [redis:/data]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus
    ports: [127.0.0.1:9090:9090]
    volumes: [./prometheus.yaml:/etc/prometheus/prometheus.yml:ro]
    secrets: [admin_token]
    restart: unless-stopped

secrets:
  admin_token:
    environment: TURNFOLD_ADMIN_TOKEN

volumes:
  redis:
