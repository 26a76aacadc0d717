-- The group roles, the schema and the migration history.

DO $$
DECLARE
    role_name text;
BEGIN
    -- In another encoding one subject id could fail to convert, and fail its whole batch.
    IF current_setting('server_encoding') <> 'UTF8' THEN
        RAISE 'the database is encoded in %', current_setting('server_encoding')
            USING HINT = 'Create it with ENCODING ''UTF8'' TEMPLATE template0';
    END IF;
    IF current_setting('server_version_num')::int < 150000 THEN
        RAISE 'PostgreSQL % is too old', current_setting('server_version') USING HINT = 'Use 16 to 18';
    END IF;
    IF NOT has_database_privilege(current_database(), 'CREATE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%I may not create a schema in this database', current_user),
            HINT = 'Log in as the owner of the database';
    END IF;

    FOREACH role_name IN ARRAY ARRAY['tollbook_runtime', 'tollbook_admin', 'tollbook_auditor', 'tollbook_archivist'] LOOP
        CONTINUE WHEN EXISTS (SELECT FROM pg_roles WHERE rolname = role_name);
        BEGIN
            EXECUTE format('CREATE ROLE %I NOLOGIN', role_name);
        EXCEPTION
            -- Roles span the server, and the migration lock only this database.
            WHEN duplicate_object OR unique_violation THEN NULL;
            WHEN insufficient_privilege THEN
                RAISE insufficient_privilege USING
                    MESSAGE = format('%I may not create the role %I', current_user, role_name),
                    HINT = 'Give it CREATEROLE, or first create tollbook_runtime, tollbook_admin, '
                        'tollbook_auditor and tollbook_archivist with NOLOGIN';
        END;
    END LOOP;
END
$$;

CREATE SCHEMA ql3;
GRANT USAGE ON SCHEMA ql3 TO tollbook_runtime, tollbook_admin, tollbook_auditor, tollbook_archivist;

CREATE TABLE ql3.tollbook_migrations (
    version     integer PRIMARY KEY,
    predecessor integer REFERENCES ql3.tollbook_migrations,
    name        text NOT NULL,
    checksum    text NOT NULL,
    applied_at  timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT follows_its_predecessor CHECK (coalesce(predecessor, 0) = version - 1)
);

-- A release that needs version N of a capability works while compatible_since <= N <= version.
CREATE TABLE ql3.schema_capabilities (
    name             text PRIMARY KEY,
    version          integer NOT NULL,
    compatible_since integer NOT NULL
);
INSERT INTO ql3.schema_capabilities VALUES ('api_credential', 1, 1), ('project_policy', 1, 1), ('security_audit', 1, 1);

GRANT SELECT ON ql3.tollbook_migrations, ql3.schema_capabilities TO tollbook_runtime, tollbook_admin;
