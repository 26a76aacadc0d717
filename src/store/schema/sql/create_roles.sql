-- A dump of one database holds no roles, so a server that it was restored to may lack them.
DO $$
DECLARE
    role_name text;
BEGIN
    FOR role_name IN SELECT grantee FROM ql3.declared_rights WHERE grantee <> 'public' EXCEPT SELECT rolname::text COLLATE "default" FROM pg_roles LOOP
        BEGIN
            EXECUTE format('CREATE ROLE %I NOLOGIN', role_name);
        EXCEPTION
            -- Roles span the server, and the migration lock only this database.
            WHEN duplicate_object OR unique_violation THEN NULL;
            WHEN insufficient_privilege THEN
                RAISE insufficient_privilege USING
                    MESSAGE = format('%I may not create the role %I', current_user, role_name),
                    HINT = 'Give it CREATEROLE, or first create that role with NOLOGIN';
        END;
    END LOOP;
END
$$;
