# Requires a .env file in this directory; see docs/operating.md. Other settings go there too.
name: plaza

x-plaza: &plaza
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  env_file: .env
  environment:
    DATABASE_URL: postgres://plaza:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/plaza
    REDIS_URL: redis://redis:6379/0
    PLAZA_SECRET_KEY: ${PLAZA_SECRET_KEY:?set it in .env}
    PLAZA_PUBLIC_URL: ${PLAZA_PUBLIC_URL:?set it in .env}
  volumes:
    - index:/data
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started

services:
  web:
    <<: *plaza
    command: [plaza, serve, --host, 0.0.0.0, --port, "8000", --no-worker, --processes, "${PLAZA_PROCESSES:-2}"]
    ports:
      - 127.0.0.1:8000:8000

  # Docker's default profiles forbid the sandbox, so here packages are shown as not probed. To probe them, set
  # PLAZA_QUEUES=probes,general and run `celery -A marketplace worker --queues sandbox` on a machine with bubblewrap.
  worker:
    <<: *plaza
    command: [celery, -A, marketplace, worker, --concurrency, "3", --queues, "${PLAZA_QUEUES:-probes,general,sandbox}"]
    healthcheck:
      disable: true

  beat:
    <<: *plaza
    command: [celery, -A, marketplace, beat]
    healthcheck:
      disable: true

  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: plaza
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, plaza]
      interval: 2s
      retries: 60

  # Its messages only trigger a poll of the database, so it needs no persistence.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --appendonly, "no"]

volumes:
  database:
  index:
