-- Replaces the approvals with a week's 100,000, of 500 agents, half of them in the project `default`. The last hour's
-- wait, and nine in ten of the others were decided. Run it as a superuser, after portal-rows.sql.
\set ON_ERROR_STOP on
SET session_replication_role = replica;
SET client_min_messages = warning;
TRUNCATE ql3.approvals CASCADE;

INSERT INTO ql3.approvals (
    approval_id, digest, subject, authentication_id, project_id, operation_id,
    method, host, target, headers, body, requested_at, lifetime, conditions)
SELECT (lpad(to_hex((extract(epoch FROM moment) * 1000)::bigint), 12, '0') || '7000' || '8' || left(md5(n::text), 15))::uuid,
       sha256(int4send(n)), 'api_app:service-' || n % 500, 'api_credential:service-' || n % 500 || ':1',
       CASE WHEN n % 2 = 0 THEN 'default' ELSE 'project-' || n % 500 END, 'operation.' || n % 41,
       'POST', 'bench', '/refunds', '', convert_to(jsonb_build_object('amount', n, 'note', repeat('x', 200))::text, 'UTF8'),
       moment, '1 hour', '[]'
FROM generate_series(100000, 1, -1) n, LATERAL (SELECT now() - n * interval '6 seconds' AS moment) asked;

INSERT INTO ql3.approval_decisions (approval_id, subject, state, decided_by, decided_at)
SELECT approval_id, subject, CASE WHEN get_byte(digest, 0) < 200 THEN 'granted' ELSE 'denied' END, 'user:sso:ada', requested_at
FROM ql3.approvals WHERE requested_at < now() - interval '1 hour' AND get_byte(digest, 0) < 230;

VACUUM (ANALYZE) ql3.approvals, ql3.approval_decisions;
