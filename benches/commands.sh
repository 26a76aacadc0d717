# shellcheck shell=bash disable=SC2154
# The part of bench-audit, which sources this file, that times approvals, off-boarding and the commands on a registry.

commands() {
  local n leaver=user:sso:leaver-$$
  sql -f benches/approval-rows.sql
  sql -c 'DROP ROLE IF EXISTS admin' -c 'CREATE ROLE admin LOGIN IN ROLE tollbook_admin' 2>/dev/null
  {
    printf 'version: 1\nprojects:\n'
    for ((n = 0; n < 1000; n++)); do printf '  left-%s-%d: {grants: [{to: "%s", role: viewer}]}\n' "$$" "$n" "$leaver"; done
  } >"$home/leaver.yaml"
  {
    printf '{"openapi": "3.0.0", "info": {"title": "Bench", "version": "1"}, "paths": {"/": {}'
    for ((n = 0; n < 5000; n++)); do
      printf ', "/area%d/thing%d/{id}": {"get": {"operationId": "get%d"}, "put": {"operationId": "put%d"}}' $((n % 50)) "$n" "$n" "$n"
    done
    echo '}}'
  } >"$home/openapi.json"
  "$TOLLBOOK" routes from-openapi "$home/openapi.json" >"$home/routes.yaml" 2>/dev/null

  heading Command Seconds
  once admin approval list
  once admin approval list --subject api_app:service-7
  shown='approval grant ID' once admin approval grant "$(sql -c 'SELECT approval_id FROM ql3.approvals ORDER BY 1 DESC LIMIT 1')"
  shown='access apply FILE, of 1,000 projects' once admin access apply "$home/leaver.yaml"
  shown='subject offboard PERSON, with 1,000 roles' once auditor subject offboard "$leaver"
  shown='subject offboard PERSON --apply' once admin subject offboard "$leaver" --apply
  once auditor access export
  once auditor access report --project project-7
  shown='routes from-openapi FILE, of 10,000 operations' once auditor routes from-openapi "$home/openapi.json"
  for n in check list; do shown="routes $n FILE" once auditor routes "$n" "$home/routes.yaml"; done
  shown='routes diff FILE FILE' once auditor routes diff "$home/routes.yaml" "$home/routes.yaml"
}
