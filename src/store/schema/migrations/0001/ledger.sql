-- The change ledger: what each administrative change did. It holds no digest, so auditors may read it.

CREATE TABLE ql3.change_ledger (
    -- Changes take turns, so this is also the order in which they committed.
    change_id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- The audit row beside this one. No foreign key: the ledger outlives the audit's retention.
    event_id          uuid NOT NULL UNIQUE,
    -- No role may give these two a value.
    changed_at        timestamptz NOT NULL DEFAULT clock_timestamp(),
    database_login    text NOT NULL DEFAULT session_user,
    actor             text COLLATE "C" NOT NULL,
    authentication_id text NOT NULL,
    action            text NOT NULL CHECK (action ~ '^(project|subject|key|role)\.[a-z]+$'),
    -- What was changed: a project; a subject; a key and its subject; or a role's project and subject.
    project_id        text COLLATE "C",
    subject           text COLLATE "C",
    credential_id     text COLLATE "C",
    version           integer NOT NULL CHECK (version > 0),
    -- The thing's fields on either side of the change. Nothing comes before its creation.
    before            jsonb,
    after             jsonb NOT NULL,
    CONSTRAINT names_what_changed CHECK (
        (project_id IS NOT NULL) = (action ~ '^(project|role)\.')
        AND (subject IS NULL) = (action ^@ 'project.')
        AND (credential_id IS NOT NULL) = (action ^@ 'key.'))
);
CREATE INDEX change_ledger_by_project ON ql3.change_ledger (project_id, change_id) WHERE project_id IS NOT NULL;
CREATE INDEX change_ledger_by_subject ON ql3.change_ledger (subject, change_id) WHERE subject IS NOT NULL;
CREATE INDEX change_ledger_by_key ON ql3.change_ledger (credential_id, change_id) WHERE credential_id IS NOT NULL;

-- What a request with an idempotency key was answered, less any secret.
CREATE TABLE ql3.idempotency_keys (
    actor           text COLLATE "C" NOT NULL,
    idempotency_key text COLLATE "C" NOT NULL,
    request         jsonb NOT NULL,
    result          jsonb NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (actor, idempotency_key)
);

-- Each change locks this empty table first. An advisory lock would let any login hold up a
-- revocation; only an administrator can take this one, and the gate never waits for it.
CREATE TABLE ql3.change_lock ();

GRANT SELECT ON ql3.change_ledger TO tollbook_admin, tollbook_auditor;
GRANT INSERT (event_id, actor, authentication_id, action, project_id, subject, credential_id, version, before, after)
    ON ql3.change_ledger TO tollbook_admin;
GRANT SELECT, INSERT ON ql3.idempotency_keys TO tollbook_admin;
GRANT UPDATE ON ql3.change_lock TO tollbook_admin;
