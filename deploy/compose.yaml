# Put POSTGRES_PASSWORD (letters and digits) and POSTGATE_HTTP__TOKEN in a .env beside this file,
# with any other POSTGATE_ variables. Then: docker compose up --build
name: postgate

services:
  postgate:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    env_file: .env
    environment:
      POSTGATE_DATABASE_URL: postgresql://postgate:${POSTGRES_PASSWORD:?set it in .env}@postgres/postgate
      POSTGATE_HTTP__TOKEN: ${POSTGATE_HTTP__TOKEN:?set it in .env}
      POSTGRES_PASSWORD: "" # or an agent's child processes would inherit it from .env
    volumes:
      - ./postgate.yaml:/etc/postgate/postgate.yaml:ro
    ports:
      - 127.0.0.1:8470:8470
    depends_on:
      postgres:
        condition: service_healthy
    init: true # reaps what an agent's programs leave behind
    restart: unless-stopped
    stop_grace_period: 35s # shutdown_grace_s + 15
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: postgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that runs during the first set-up has only a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgate]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  database:
