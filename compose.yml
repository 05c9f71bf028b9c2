# Postgres, one web instance and two workers. Run `inplace-doctor setup` first, and add POSTGRES_PASSWORD to its .env.
name: inplace-doctor

x-doctor: &doctor
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 100s # longer than DRAIN_SECONDS
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["data:/data"]
  env_file: .env
  environment: &settings
    DATABASE_URL: postgresql://doctor@postgres/doctor
    PGPASSWORD: ${POSTGRES_PASSWORD:?add POSTGRES_PASSWORD to .env}
    HOST: 0.0.0.0
    PORT: "3000"
    DATA_DIR: /data
  depends_on:
    postgres:
      condition: service_healthy

services:
  web:
    <<: *doctor
    command: [serve, --no-worker]
    environment:
      <<: *settings
      PRIVATE_KEY: "" # the one process that strangers can reach has no use for the key
    # On loopback only: a reverse proxy in front of it provides TLS.
    ports: ["127.0.0.1:${PORT:-3000}:3000"]

  worker:
    <<: *doctor
    command: [worker, --port, "3000"]
    deploy:
      replicas: 2

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: doctor
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?add POSTGRES_PASSWORD to .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, doctor]
      interval: 5s
      timeout: 5s
      retries: 12

volumes:
  data:
  postgres:
