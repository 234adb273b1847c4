#!/usr/bin/env bash
# The parts of deploy/compose.yml as processes on loopback, until Ctrl-C. What they store is then deleted.
set -euo pipefail
cd "$(dirname "$0")/.."

port=${PORT:-8765}
folder=$(mktemp -d)
export PATH="$PWD/.venv/bin:$PWD/.tools/postgres/bin:$PWD/.tools/caddy/bin:$PATH"
for debian in /usr/lib/postgresql/*/bin; do PATH="$PATH:$debian"; done
for program in pg_ctl caddy; do
  command -v $program >/dev/null || { echo "$program is missing. Install it, or micromamba." >&2; exit 1; }
done

password=$(python -c 'import secrets; print(secrets.token_hex())')
MCP_GUARD_SECRET=$(python -c 'import secrets; print(secrets.token_hex())')
export MCP_GUARD_SECRET MCP_GUARD_CONFIG=$PWD/deploy/config/mcp-guard.yml
export PUBLIC_URL=http://127.0.0.1:$port BIND=127.0.0.1 REPLICAS="127.0.0.1:$((port + 1)) 127.0.0.1:$((port + 2))"
export DATABASE_URL=postgresql://guard:$password@127.0.0.1:$((port + 3))/postgres

# PostgreSQL refuses to run as root.
as_owner=()
echo "$password" >"$folder/password"
if [ "$(id -u)" = 0 ]; then
  chown -R nobody "$folder"
  as_owner=(setpriv --reuid nobody)
fi
database() { (cd "$folder" && ${as_owner[@]+"${as_owner[@]}"} pg_ctl --silent --pgdata "$folder/data" "$@"); }

stop() {
  jobs -p | xargs kill 2>/dev/null || true
  wait
  database stop --mode fast || true
  rm -rf "$folder"
}
trap stop EXIT

database initdb -o "--username guard --auth scram-sha-256 --pwfile $folder/password --encoding UTF8 --locale C"
database start --log "$folder/log" -o "-p $((port + 3)) -c listen_addresses=127.0.0.1 -c unix_socket_directories="
for n in 1 2; do
  MCP_GUARD_HOME=$folder/replica-$n mcp-guard serve --port $((port + n)) &
done
XDG_DATA_HOME=$folder caddy run --config deploy/Caddyfile 2>"$folder/proxy.log" &
curl --silent --fail --retry 30 --retry-delay 1 --retry-all-errors --output /dev/null "$PUBLIC_URL/ready"

key=$(MCP_GUARD_HOME=$folder/replica-1 mcp-guard keys add me)
echo "Two replicas serve $PUBLIC_URL/mcp. Send this header:"
echo "Authorization: Bearer $key"
wait
