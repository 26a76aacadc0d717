-- Schema 1 compared a trigger only by its name. One that was redefined then must not become what is expected now.

CREATE OR REPLACE TRIGGER restamp BEFORE INSERT OR UPDATE ON ql3.identity_subjects
    FOR EACH ROW EXECUTE FUNCTION ql3.restamp();
CREATE OR REPLACE TRIGGER restamp BEFORE INSERT OR UPDATE ON ql3.projects
    FOR EACH ROW EXECUTE FUNCTION ql3.restamp();
ALTER TABLE ql3.identity_subjects ENABLE ALWAYS TRIGGER restamp;
ALTER TABLE ql3.projects ENABLE ALWAYS TRIGGER restamp;

DO $$
DECLARE
    watched text;
BEGIN
    FOREACH watched IN ARRAY '{api_credentials,project_role_bindings}'::text[] LOOP
        EXECUTE format('
            CREATE OR REPLACE TRIGGER restamp AFTER INSERT OR UPDATE OR DELETE ON ql3.%1$I
                FOR EACH ROW EXECUTE FUNCTION ql3.restamp_holders();
            CREATE OR REPLACE TRIGGER restamp_all AFTER TRUNCATE ON ql3.%1$I EXECUTE FUNCTION ql3.restamp_holders();
            ALTER TABLE ql3.%1$I ENABLE ALWAYS TRIGGER restamp, ENABLE ALWAYS TRIGGER restamp_all', watched);
    END LOOP;
END
$$;
