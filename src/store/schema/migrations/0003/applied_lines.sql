-- The lines of access files as they were last applied. Whatever now gives less than its line was lowered by
-- hand, and a later apply leaves it so. No decision reads these tables.

CREATE TABLE ql3.applied_grants (
    project_id text COLLATE "C" NOT NULL,
    -- TYPE:ID, or group:ISSUER:NAME.
    grantee    text COLLATE "C" NOT NULL,
    role       text NOT NULL,
    expires_at timestamptz,
    PRIMARY KEY (project_id, grantee, role)
);

CREATE TABLE ql3.applied_eligibilities (
    project_id text COLLATE "C",
    grantee    text COLLATE "C",
    role       text COLLATE "C",
    PRIMARY KEY (project_id, grantee, role)
);

CREATE TABLE ql3.applied_limits (
    subject text COLLATE "C" PRIMARY KEY,
    rates   jsonb NOT NULL,
    -- A digest of the projects that its file names, if any. Only that file can drop the line.
    file    text
);

SELECT ql3.declare_rights('{admin,auditor}', 'SELECT', '{applied_grants, applied_eligibilities, applied_limits}');
SELECT ql3.declare_rights('{admin}', unnest('{INSERT,DELETE}'::text[]), '{applied_grants, applied_eligibilities, applied_limits}');

-- Earlier applies left no mark. Only they changed a role or a limit together with another, a project or a lock-out.
CREATE TEMPORARY TABLE last_applied ON COMMIT DROP AS
SELECT coalesce(project_id, '') AS project_id, coalesce(subject, 'group:' || group_id) AS grantee, max(version) AS version
FROM ql3.change_ledger
WHERE action ~ '^(role|limit)\.' AND request_id IN (
    SELECT request_id FROM ql3.change_ledger
    WHERE authentication_id <> 'admin:portal' AND action ~ '^(role\.|limit\.|project\.create|subject\.disable)'
    GROUP BY request_id HAVING count(*) > 1)
GROUP BY 1, 2;

-- Any later version may be an apply's too, so the line is taken to be the most that any of them gave.
INSERT INTO ql3.applied_grants
SELECT g.project_id, g.grantee_type || ':' || g.grantee_id,
       (array_agg(role ORDER BY array_position('{owner,admin,operator,viewer}'::text[], role)))[1],
       nullif(max(coalesce(expires_at, 'infinity')), 'infinity')
FROM ql3.grant_versions g
LEFT JOIN last_applied a ON (a.project_id, a.grantee) = (g.project_id, g.grantee_type || ':' || g.grantee_id)
WHERE state = 'active' AND g.version >= coalesce(a.version, 0)
GROUP BY 1, 2;

INSERT INTO ql3.applied_limits (subject, rates)
SELECT subject, coalesce(
    jsonb_agg(jsonb_build_object('requests', most, 'unit', unit) ORDER BY place) FILTER (WHERE is_limited), '[]')
FROM (SELECT l.subject_type || ':' || l.subject_id AS subject, place, unit,
             max(requests) AS most, every(requests IS NOT NULL) AS is_limited
      FROM ql3.limits l
      LEFT JOIN last_applied a ON (a.project_id, a.grantee) = ('', l.subject_type || ':' || l.subject_id),
      LATERAL (VALUES (1, 's', per_second), (2, 'min', per_minute), (3, 'h', per_hour), (4, 'd', per_day),
                      (5, 'mo', per_month)) rate (place, unit, requests)
      WHERE l.version >= coalesce(a.version, 0)
      GROUP BY 1, 2, 3) rates
GROUP BY subject;
