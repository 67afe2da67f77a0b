# The service on PostgreSQL. See docs/deployment.md.
services:
  # Runs before each start. The first time it makes the keys, with the private half in a volume of its own.
  keys:
    build: .
    command: [audit, move-key, /safe]
    environment: &database
      TOOLVEIL_DATABASE_URL: postgresql://toolveil@postgres/toolveil
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a password for the database}
    volumes: ["state:/data", "private-key:/safe"]
    depends_on:
      postgres: {condition: service_healthy}
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]

  toolveil:
    build: .
    ports: ["127.0.0.1:8000:8000"]
    environment:
      <<: *database
    # This volume holds the encryption keys. Without them the database is of no use, so back it up.
    volumes: ["state:/data"]
    depends_on:
      keys: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    stop_grace_period: 35s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: toolveil
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: while it sets itself up, the server already answers on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=toolveil]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  state:
  # Without this key no original can ever be read. Copy it off the host.
  private-key:
  database:
