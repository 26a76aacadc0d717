-- Subjects, keys, projects and roles. Keys and bindings are append-only: the highest version counts.
-- stamps.sql keeps the `stamp` columns.

CREATE TABLE ql3.identity_subjects (
    subject_type text COLLATE "C" NOT NULL
        CHECK (subject_type IN ('user', 'api_app', 'mcp_client', 'agent', 'system', 'worker')),
    subject_id   text COLLATE "C" NOT NULL
        CHECK (octet_length(subject_id) <= 320 AND subject_id ~ '^[^\x01-\x1f\x7f-\x9f]+$'),
    state        text NOT NULL DEFAULT 'active' CHECK (state IN ('active', 'disabled')),
    version      integer NOT NULL DEFAULT 1 CHECK (version > 0),
    stamp        bigint NOT NULL,
    stamped_at   timestamptz NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (subject_type, subject_id)
);

CREATE TABLE ql3.api_credentials (
    credential_id      text COLLATE "C" NOT NULL
        CHECK (octet_length(credential_id) <= 64 AND credential_id ~ '^[A-Za-z0-9][A-Za-z0-9._:-]*$'),
    version            integer NOT NULL CHECK (version > 0),
    state              text NOT NULL CHECK (state IN ('active', 'revoked')),
    subject_type       text COLLATE "C" NOT NULL
        CONSTRAINT no_key_for_system_or_worker CHECK (subject_type IN ('user', 'api_app', 'mcp_client', 'agent')),
    subject_id         text COLLATE "C" NOT NULL,
    secret_digest      text NOT NULL CHECK (octet_length(secret_digest) = 64 AND secret_digest !~ '[^0-9a-f]'),
    pepper_fingerprint text NOT NULL CHECK (octet_length(pepper_fingerprint) = 16 AND pepper_fingerprint !~ '[^0-9a-f]'),
    not_before         timestamptz NOT NULL DEFAULT now() CHECK (isfinite(not_before)),
    expires_at         timestamptz CHECK (isfinite(expires_at)),
    created_at         timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (credential_id, version),
    FOREIGN KEY (subject_type, subject_id) REFERENCES ql3.identity_subjects,
    CONSTRAINT expires_after_it_begins CHECK (expires_at > not_before)
);
CREATE INDEX api_credentials_by_subject ON ql3.api_credentials (subject_type, subject_id);

CREATE TABLE ql3.projects (
    project_id text COLLATE "C" PRIMARY KEY
        CHECK (octet_length(project_id) <= 128 AND project_id ~ '^[A-Za-z0-9][A-Za-z0-9._:-]*$'),
    state      text NOT NULL DEFAULT 'active' CHECK (state IN ('active', 'archived')),
    version    integer NOT NULL DEFAULT 1 CHECK (version > 0),
    stamp      bigint NOT NULL,
    stamped_at timestamptz NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE ql3.project_role_bindings (
    project_id   text COLLATE "C" NOT NULL REFERENCES ql3.projects,
    subject_type text COLLATE "C" NOT NULL,
    subject_id   text COLLATE "C" NOT NULL,
    version      integer NOT NULL CHECK (version > 0),
    state        text NOT NULL CHECK (state IN ('active', 'revoked')),
    role         text NOT NULL CHECK (role IN ('viewer', 'operator', 'admin', 'owner')),
    created_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project_id, subject_type, subject_id, version),
    FOREIGN KEY (subject_type, subject_id) REFERENCES ql3.identity_subjects
);

GRANT SELECT ON ql3.identity_subjects, ql3.api_credentials, ql3.projects, ql3.project_role_bindings
    TO tollbook_runtime, tollbook_admin;
GRANT INSERT ON ql3.identity_subjects, ql3.api_credentials, ql3.projects, ql3.project_role_bindings TO tollbook_admin;
GRANT UPDATE (state, version) ON ql3.identity_subjects, ql3.projects TO tollbook_admin;
