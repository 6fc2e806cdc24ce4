# Untested: this has never been started. See docs/docker.md.
services:
  kingbase-mcp:
    build: .
    container_name: kingbase-mcp
    env_file: .env
    environment:
      MCP_API_KEYS: ${MCP_API_KEYS:?set it in .env to a long random key}
    # The server listens on all of the container's addresses. This says which of the host's lead there.
    ports:
      - "${MCP_PUBLISH:-127.0.0.1:8110}:8110"
    extra_hosts:
      - host.docker.internal:host-gateway
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8110/health"]
      interval: 30s
      timeout: 3s
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
