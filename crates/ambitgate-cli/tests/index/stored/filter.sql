SELECT CAST(chunk."id" AS text) AS chunk_id, staged.source_id, staged.content_sha256 AS source_content_sha256, staged.release_id AS context_release_id
FROM "public"."chunks" AS chunk JOIN LATERAL (
  SELECT release_id, source_id, content_sha256 FROM "public"."ambitgate_releases" AS side
  WHERE chunk_table = 'chunks' AND scope = ''
    AND release_id = 'rel-cf26f6cf1a1784d43009adf46735a8ec'
    AND side.source_id = COALESCE(chunk."metadata" ->> 'ambitgate_source_id', chunk."metadata" ->> 'source_id') COLLATE "C"
    AND side.content_sha256 = COALESCE(chunk."metadata" ->> 'ambitgate_source_content_sha256', chunk."metadata" ->> 'source_content_sha256') COLLATE "C"
    AND expires_at > statement_timestamp() + interval '10 s'
  LIMIT 1
) AS staged ON true
