-- The tables whose ids are $1. It takes no lock on them, so DDL never holds it up.
WITH RECURSIVE part (root, oid, was_attached) AS (
    -- Each table, and the partitions under it. One that was created as a partition got its row
    -- type in the same transaction.
    SELECT oid, oid, false FROM pg_class WHERE oid = ANY ($1)
    UNION ALL
    SELECT root, inhrelid, was_attached OR NOT link.xmin = row_type.xmin FROM part
    JOIN pg_inherits link ON inhparent = part.oid
    JOIN pg_class child ON child.oid = inhrelid AND child.relispartition
    JOIN pg_type row_type ON row_type.oid = child.reltype
), member AS (
    SELECT root, c.oid, relkind, relfilenode, was_attached, c.oid::regclass::text AS sql_name,
           (SELECT nspname FROM pg_namespace WHERE oid = relnamespace) AS heap_schema,
           relname AS heap_name, relreplident = 'f' AS is_full,
           -- The columns of the replica identity's index or, under FULL, of the primary key.
           ARRAY(
               SELECT attname::text FROM pg_index
               JOIN pg_attribute ON attrelid = indrelid
                AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
               WHERE indrelid = c.oid AND indimmediate AND indisvalid
                 AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false
                     ELSE indisprimary END
               ORDER BY array_position(indkey::int2[], attnum)) AS key
    FROM part JOIN pg_class c USING (oid)
)
SELECT c.oid::bigint, nspname AS schema, relname AS name, sql_name, key,
       c.relkind = 'p' AS is_partitioned,
       pg_has_role(relowner, 'USAGE') AS is_owned,
       has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
           AS is_readable,
       row_security_active(c.oid) AS is_restricted,
       ARRAY(SELECT pubname FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
             WHERE prrelid = c.oid) AS publications,
       ARRAY(SELECT json_build_object(
                 'oid', oid::bigint, 'schema', heap_schema, 'name', heap_name, 'sql_name', sql_name,
                 'file', relfilenode::bigint, 'is_full', is_full, 'key', key,
                 'was_attached', was_attached)
             FROM member WHERE root = c.oid AND relkind = 'r' ORDER BY oid) AS heaps,
       ARRAY(SELECT attname FROM pg_attribute
             WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped
             ORDER BY attnum) AS generated,
       ARRAY(
           SELECT json_build_object(
               'number', attnum,
               'name', attname,
               'type_oid', atttypid::bigint,
               'base_oid', coalesce(nullif(typbasetype, 0), atttypid)::bigint,
               'modifier', atttypmod,
               'sql_type', format_type(atttypid, atttypmod),
               -- These types' binary forms hold ids, or depend on the server's settings.
               'is_portable', atttypid < 10000 AND typsend::oid <> 0
                   AND typname !~ '^_?(reg|aclitem|money|xml)',
               'missing', ARRAY(
                   SELECT DISTINCT CASE WHEN a.atthasmissing THEN a.attmissingval::text END
                   FROM member JOIN pg_attribute a ON a.attrelid = member.oid
                   WHERE root = c.oid AND relkind = 'r' AND a.attname = attribute.attname),
               'types', ARRAY(
                   WITH RECURSIVE layer (depth, oid, modifier) AS (
                       SELECT 0, atttypid, atttypmod
                       UNION ALL
                       SELECT depth + 1,
                              CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
                              CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END
                       FROM layer JOIN pg_type USING (oid)
                       WHERE typtype = 'd' OR (typinput = 'array_in'::regproc AND typdelim = ','))
                   SELECT json_build_object(
                       'oid', oid::bigint, 'array_oid', typarray::bigint,
                       'cast', oid::regtype, 'name', typname,
                       'built_in', typnamespace = 'pg_catalog'::regnamespace,
                       'is_enum', typtype = 'e', 'modifier', modifier)
                   FROM layer JOIN pg_type USING (oid) WHERE typtype <> 'd' ORDER BY depth))
           FROM pg_attribute attribute JOIN pg_type t ON t.oid = atttypid
           WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
           ORDER BY attnum) AS columns
FROM pg_class c
JOIN pg_namespace n ON n.oid = relnamespace
JOIN member ON (member.root, member.oid) = (c.oid, c.oid)
ORDER BY nspname, relname
