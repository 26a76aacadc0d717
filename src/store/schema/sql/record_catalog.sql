DELETE FROM ql3.watched_objects WHERE name::name NOT IN (
    SELECT relname FROM pg_class WHERE relnamespace = 'ql3'::regnamespace
    UNION SELECT proname FROM pg_proc WHERE pronamespace = 'ql3'::regnamespace);
-- An age of zero or less marks what this transaction made.
INSERT INTO ql3.watched_objects
SELECT relname FROM pg_class
WHERE relnamespace = 'ql3'::regnamespace AND relkind IN ('r', 'p', 'v') AND NOT relispartition AND age(xmin) <= 0
UNION SELECT proname FROM pg_proc WHERE pronamespace = 'ql3'::regnamespace AND age(xmin) <= 0
ON CONFLICT DO NOTHING;

DELETE FROM ql3.expected_catalog;
INSERT INTO ql3.expected_catalog SELECT * FROM ql3.describe_catalog();

-- What every gate, of whatever release, compares its login's rights with.
DELETE FROM ql3.runtime_rights;
INSERT INTO ql3.runtime_rights
SELECT DISTINCT privilege, object FROM ql3.declared_rights WHERE grantee IN ('tollbook_runtime', 'public');
