-- For the tables whose ids are $1, what creates the types that their columns are made of.
WITH RECURSIVE used (table_oid, oid, depth) AS (
    SELECT attrelid, atttypid, 0 FROM pg_attribute
    WHERE attrelid = ANY ($1) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    UNION
    SELECT table_oid, part, depth + 1 FROM used JOIN pg_type t USING (oid), LATERAL (
        SELECT typbasetype UNION ALL SELECT typelem
        UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
        UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid
        UNION ALL SELECT refobjid FROM pg_depend
            WHERE typtype = 'm' AND (classid, objid, refclassid) = (t.tableoid, t.oid, t.tableoid)
    ) AS parts (part)
    WHERE part <> 0 AND typnamespace <> 'pg_catalog'::regnamespace
)
SELECT table_oid::bigint, t.oid::regtype::text AS name, nspname AS schema, statement
FROM (SELECT table_oid, oid, max(depth) AS depth FROM used GROUP BY 1, 2) AS used
JOIN pg_type t USING (oid)
JOIN pg_namespace n ON n.oid = typnamespace, LATERAL (
    SELECT coalesce(
        (SELECT format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %I CASCADE', extname, nspname)
         FROM pg_depend JOIN pg_extension e ON (e.tableoid, e.oid) = (refclassid, refobjid)
         WHERE (classid, objid, deptype) = (t.tableoid, t.oid, 'e')),
        CASE typtype
        WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', t.oid::regtype, (
            SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
            FROM pg_enum WHERE enumtypid = t.oid))
        WHEN 'd' THEN
            format('CREATE DOMAIN %s AS %s', t.oid::regtype, format_type(typbasetype, typtypmod))
        WHEN 'c' THEN format('CREATE TYPE %s AS (%s)', t.oid::regtype, (
            SELECT string_agg(
                format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped))
        WHEN 'r' THEN format('CREATE TYPE %s AS RANGE (subtype = %s)', t.oid::regtype, (
            SELECT rngsubtype::regtype FROM pg_range WHERE rngtypid = t.oid))
        END)
) AS made (statement)
WHERE statement IS NOT NULL AND nspname NOT IN ('pg_catalog', 'information_schema')
ORDER BY depth DESC, t.oid
