# shellcheck shell=bash disable=SC2154
# The pages' part of bench-audit, which sources this file. It needs `npm ci`.

readonly FRONT=127.0.0.1:${FRONT_PORT:-19196} GATE=127.0.0.1:${GATE_PORT:-19197} GATE_OPS=127.0.0.1:${GATE_OPS_PORT:-19198}

pages() {
  eval "$(scripts/tools envoy chromium)"
  stop_helpers
  "$TOLLBOOK" demo --port "${FRONT#*:}" >"$home/demo.log" 2>&1 &
  helpers+=($!)
  await "$home/demo.log" grep -q 'Press Ctrl-C' "$home/demo.log"
  screens 'Screen of the demo' payments checkout-prod "$(demo_token Noor)" "$(demo_token Ada)" \
    "$(awk '$1 == "Token" { print $2 }' "$home/demo.log")"

  sql -f benches/approval-rows.sql
  start_portal
  start_front
  screens 'Screen of the large installation' default service-0 "$(token root security)" "$(token ada staff)"
}

demo_token() { grep -A1 "^ *$1 .*:$" "$home/demo.log" | tail -1; }

# Until the command after the log's name succeeds, or the last helper has ended.
await() {
  until "${@:2}"; do
    kill -0 "${helpers[-1]}" || { cat "$1" >&2 && exit 1; }
    sleep 0.2
  done
}

answers() { curl --silent --fail --noproxy '*' -o /dev/null "http://$1"; }

# A gate and an Envoy before the portal.
start_front() {
  sql -c 'DROP ROLE IF EXISTS gate' -c 'CREATE ROLE gate LOGIN IN ROLE tollbook_runtime' 2>/dev/null
  local -x TOLLBOOK_PORTAL_LISTEN=$PORTAL TOLLBOOK_PORTAL_ADMIN_GROUPS=security TOLLBOOK_OIDC_ISSUER=https://$ISSUER \
    TOLLBOOK_OIDC_CLIENT_ID=bench TOLLBOOK_OIDC_ALLOWED_GROUPS=security TOLLBOOK_OIDC_CA_FILE=$home/issuer/ca.crt
  TOLLBOOK_DATABASE_URL=$(url gate) TOLLBOOK_LISTEN=$GATE TOLLBOOK_OPS_LISTEN=$GATE_OPS TOLLBOOK_DRAIN=0s \
    "$TOLLBOOK" serve 2>"$home/gate.log" &
  helpers+=($!)
  await "$home/gate.log" answers "$GATE_OPS/readyz"
  "$TOLLBOOK" envoy-config --listen "$FRONT" --authz "$GATE" --api-backend "$PORTAL" --out "$home/envoy" &>"$home/envoy.log"
  "$TOLLBOOK_ENVOY" -c "$home/envoy/envoy.yaml" --disable-hot-restart --concurrency 1 &>"$home/envoy.log" &
  helpers+=($!)
  await "$home/envoy.log" answers "$FRONT/tollbook/"
}

screens() {
  local line
  heading "$1" 'Median, ms' 'Worst, ms'
  node benches/pages.js "http://$FRONT" "${@:2}" >"$home/screens"
  while IFS=$'\t' read -ra line; do judge "\`${line[0]}\`" "${line[@]:1}"; done <"$home/screens"
}
