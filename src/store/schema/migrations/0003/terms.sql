-- A number for each text in the packed copy, from 1 in each facet: 0 action, 1 project, 2 subject, 3 key, 4 address.
--
-- A row and two index entries would take six times the room of a name. So a text's hash picks one of its facet's
-- lists, and its number tells that list and its place there. No function here has a SET, so that they are inlined.

-- A line for each term. One that has gone leaves its line empty.
CREATE TABLE ql3.audit_term_lists (
    facet smallint,
    list  smallint,
    terms text COLLATE "C" NOT NULL,
    PRIMARY KEY (facet, list)
);

-- Fewer lists give smaller numbers, which pack tighter.
CREATE FUNCTION ql3.term_lists(facet integer) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT CASE facet WHEN 0 THEN 16 WHEN 1 THEN 256 ELSE 32768 END $$;

CREATE FUNCTION ql3.list_of_term(facet integer, term text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT hashtext(term COLLATE "C") & (ql3.term_lists(facet) - 1) $$;

CREATE FUNCTION ql3.term_at(facet integer, list integer, place bigint) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT ((place - 1) * ql3.term_lists(facet) + list + 1)::integer $$;

-- No row, or NULL, if the text has no number.
CREATE FUNCTION ql3.id_of_term(of_facet integer, term text) RETURNS TABLE (id integer)
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT ql3.term_at(facet, list, array_position(string_to_array(terms, E'\n'), term COLLATE "C"))
    FROM ql3.audit_term_lists WHERE facet = of_facet AND list = ql3.list_of_term(of_facet, term)
$$;

CREATE FUNCTION ql3.term_of_id(of_facet integer, id integer) RETURNS TABLE (term text)
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT nullif(split_part(terms, E'\n', (id - 1) / ql3.term_lists(facet) + 1), '')
    FROM ql3.audit_term_lists WHERE facet = of_facet AND list = (id - 1) % ql3.term_lists(of_facet)
$$;

-- For reading a whole facet. It has only what `id_of_term` finds, so a term that is out of its place fails `verify`.
CREATE VIEW ql3.audit_terms AS
SELECT ql3.term_at(facet, list, place) AS id, facet, term
FROM ql3.audit_term_lists, string_to_array(terms, E'\n') lines, unnest(lines) WITH ORDINALITY listed (term, place)
WHERE term <> '' AND list = ql3.list_of_term(facet, term) AND place = array_position(lines, term);

SELECT ql3.declare_rights('{admin,auditor,archivist}', 'EXECUTE', '{term_lists, list_of_term, term_at, id_of_term, term_of_id}');
SELECT ql3.declare_rights('{admin,auditor,archivist}', 'SELECT', '{audit_term_lists, audit_terms}');
