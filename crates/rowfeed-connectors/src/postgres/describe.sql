-- The table $1 as one JSON object, or no row if there is none. $2 lists the rights that let us lock it.
-- It keeps to PostgreSQL 9.4, but for what catalog.rs replaces.
WITH RECURSIVE attribute AS (
    SELECT * FROM pg_catalog.pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
), layer (attnum, depth, oid, modifier) AS (
    -- Each column's type, then what it is a domain over or an array of, and so on down.
    SELECT attnum, 0, atttypid, atttypmod FROM attribute
    UNION ALL
    SELECT attnum, depth + 1,
           CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
           CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END
    FROM layer JOIN pg_catalog.pg_type t ON t.oid = layer.oid
    WHERE typtype = 'd' OR (typinput = 'array_in'::regproc AND typdelim = ',')
), emptied (oid) AS (
    -- The table, and all that a DELETE on it reaches: its partitions, or the tables under a view.
    SELECT to_regclass($1)::oid
    UNION
    SELECT part FROM emptied, LATERAL (
        SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = emptied.oid
        UNION ALL
        SELECT refobjid FROM pg_catalog.pg_rewrite r
        JOIN pg_catalog.pg_depend d ON (d.classid, d.objid) = (r.tableoid, r.oid)
        WHERE ev_class = emptied.oid AND refclassid = 'pg_catalog.pg_class'::regclass
    ) AS parts (part)
)
SELECT json_build_object(
    'kind', c.relkind,
    'volatile', c.relpersistence <> 'p',
    'copies', NOT c.relhasrules AND NOT row_security_active(c.oid),
    'may_lock', has_table_privilege(c.oid, $2),
    'intercepts', c.relhasrules OR EXISTS (
        SELECT 1 FROM pg_catalog.pg_trigger WHERE tgrelid = ANY (ARRAY(TABLE emptied)) AND NOT tgisinternal),
    'comment', obj_description(c.oid, 'pg_class'),
    'cascades_to', (
        SELECT min(conrelid::regclass::text) FROM pg_catalog.pg_constraint
        WHERE confrelid = ANY (ARRAY(TABLE emptied)) AND conrelid <> ALL (ARRAY(TABLE emptied))
          AND confdeltype IN ('c', 'n', 'd')),
    'unique_keys', ARRAY(
        SELECT json_build_object(
            'primary', indisprimary, 'numbers', (indkey::int2[])[0:array_upper(indclass::oid[], 1)])
        FROM pg_catalog.pg_index
        WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL),
    'columns', (
        SELECT coalesce(json_agg(json_build_object(
            'number', a.attnum,
            'name', a.attname,
            'sql_type', format_type(a.atttypid, a.atttypmod),
            'default', coalesce(pg_get_expr(d.adbin, d.adrelid), pg_get_expr(t.typdefaultbin, 0)),
            'not_null', a.attnotnull,
            'identity', a.attidentity,
            'generated', a.attgenerated <> '',
            'deterministic', coalesce(co.collisdeterministic, true),
            'types', (
                SELECT json_agg(json_build_object(
                    'oid', b.oid::bigint,
                    'array_oid', b.typarray::bigint,
                    'cast', CASE WHEN b.oid = ANY ('{time, timetz, interval}'::regtype[])
                        THEN format_type(b.oid, layer.modifier)
                        ELSE format('%I.%I', n.nspname, b.typname) END,
                    'name', b.typname,
                    'built_in', n.nspname = 'pg_catalog',
                    'is_enum', b.typtype = 'e',
                    'modifier', layer.modifier) ORDER BY layer.depth)
                FROM layer JOIN pg_catalog.pg_type b ON b.oid = layer.oid
                JOIN pg_catalog.pg_namespace n ON n.oid = b.typnamespace
                WHERE layer.attnum = a.attnum AND b.typtype <> 'd')
        ) ORDER BY a.attnum), '[]')
        FROM attribute a
        JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
        LEFT JOIN pg_catalog.pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
        LEFT JOIN pg_catalog.pg_collation co ON co.oid = a.attcollation))
FROM pg_catalog.pg_class c
WHERE c.oid = to_regclass($1)
