# The service on PostgreSQL. See docs/deployment.md.
services:
  toolveil:
    build: .
    ports: ["127.0.0.1:8000:8000"]
    environment:
      TOOLVEIL_DATABASE_URL: postgresql://toolveil@postgres/toolveil
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a password for the database}
    # This volume holds the encryption keys. Without them the database is of no use, so back it up.
    volumes: ["state:/data"]
    depends_on:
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
  database:
