# The gateway with PostgreSQL. This file has not been run.
#
#   export ANTHROPIC_API_KEY=... POSTGRES_PASSWORD=$(openssl rand -hex 16)
#   docker compose up --build --detach
#   docker compose exec gateway toolgate keys create shop --budget 20 --allow-context customer
services:
  gateway:
    build: ../..
    environment:
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:?set it to your key for Claude}
      TOOLGATE_STORE: postgres://toolgate:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/toolgate
    ports: ["127.0.0.1:8787:8787"]
    volumes:
      - .:/config:ro
      - ../refunds:/refunds:ro
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 130s # longer than the gateway drains
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: toolgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to letters and digits}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, toolgate]
      interval: 2s
      retries: 30

volumes:
  postgres:
