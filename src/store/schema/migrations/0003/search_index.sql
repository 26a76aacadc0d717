-- The search index's filters are made for 350 rows, which fill about 12 pages and not the 8 that its parent names.
-- It then takes a third less room.

CREATE FUNCTION ql3.fit_search_index(empty_table regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    search regclass;
BEGIN
    FOR search IN
        SELECT indexrelid FROM pg_index JOIN pg_class c ON c.oid = indexrelid
        WHERE indrelid = empty_table AND reloptions = '{pages_per_range=8}'
    LOOP
        EXECUTE format('ALTER INDEX %1$s SET (pages_per_range = 12); REINDEX INDEX %1$s', search);
    END LOOP;
END
$$;

-- A partition that has rows keeps its index.
SELECT ql3.fit_search_index(relation) FROM ql3.audit_partitions() WHERE pg_relation_size(relation) = 0;
