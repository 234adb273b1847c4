# Two replicas, their database, and a proxy that gets the certificate. docs/team.md leads through it.
name: mcp-guard

services:
  gateway-1: &gateway
    build: ..
    init: true # it reaps the servers' orphans
    restart: unless-stopped
    stop_grace_period: 30s # more than limits.drain
    environment:
      PUBLIC_URL: ${PUBLIC_URL:?}
      DATABASE_URL: postgresql://guard:${DATABASE_PASSWORD:?}@database/guard
      MCP_GUARD_SECRET: ${MCP_GUARD_SECRET:?}
    volumes: [./config:/etc/mcp-guard:ro]
    depends_on:
      database: {condition: service_healthy}

  gateway-2: *gateway

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: guard
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, guard]
      interval: 2s

  proxy:
    image: caddy:2
    restart: unless-stopped
    environment:
      PUBLIC_URL: ${PUBLIC_URL:?}
      REPLICAS: gateway-1:8765 gateway-2:8765
    ports: ["80:80", "443:443"]
    volumes: [./Caddyfile:/etc/caddy/Caddyfile:ro, certificates:/data]

volumes:
  database:
  certificates:
