CREATE TABLE public.ambitgate_releases (
    chunk_table text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    release_id text NOT NULL COLLATE pg_catalog."C",
    source_id text NOT NULL COLLATE pg_catalog."C",
    content_sha256 text NOT NULL COLLATE pg_catalog."C",
    expires_at timestamp with time zone NOT NULL
);
COMMENT ON TABLE public.ambitgate_releases IS 'ambitgate side table, version 1';
CREATE TABLE public.chunks (
    id integer NOT NULL,
    metadata jsonb
);
INSERT INTO public.ambitgate_releases VALUES ('chunks', '', 'rel-cf26f6cf1a1784d43009adf46735a8ec', '0.md', '73eecaa70993a2ce6c5d5f276679a6d3736f492caae2462f323a133bf3864261', '2524-01-01 00:00:00+00');
INSERT INTO public.ambitgate_releases VALUES ('chunks', '', 'rel-cf26f6cf1a1784d43009adf46735a8ec', '1.md', '2db67fede64d4e3c3559bdef1ca1e1011e6e7866de1e3480d24d562cd7fd9f41', '2524-01-01 00:00:00+00');
INSERT INTO public.ambitgate_releases VALUES ('chunks', '', 'rel-cf26f6cf1a1784d43009adf46735a8ec', '2.md', '0629ea01f097c4e5e4d6299d33b72a5bec23fc1da00e1c7df5cfacf77e4134d2', '2524-01-01 00:00:00+00');
INSERT INTO public.ambitgate_releases VALUES ('chunks', '', 'rel-cf26f6cf1a1784d43009adf46735a8ec', '3.md', 'c89a5e602a6dfe066e2c5aa06183767821f7429ca49ef29a962c8d194a5f1e4e', '2524-01-01 00:00:00+00');
INSERT INTO public.chunks VALUES (0, '{"ambitgate_source_id": "0.md", "ambitgate_source_content_sha256": "73eecaa70993a2ce6c5d5f276679a6d3736f492caae2462f323a133bf3864261"}');
INSERT INTO public.chunks VALUES (1, '{"ambitgate_source_id": "1.md", "ambitgate_source_content_sha256": "2db67fede64d4e3c3559bdef1ca1e1011e6e7866de1e3480d24d562cd7fd9f41"}');
INSERT INTO public.chunks VALUES (2, '{"ambitgate_source_id": "2.md", "ambitgate_source_content_sha256": "0629ea01f097c4e5e4d6299d33b72a5bec23fc1da00e1c7df5cfacf77e4134d2"}');
INSERT INTO public.chunks VALUES (3, '{"ambitgate_source_id": "3.md", "ambitgate_source_content_sha256": "c89a5e602a6dfe066e2c5aa06183767821f7429ca49ef29a962c8d194a5f1e4e"}');
ALTER TABLE ONLY public.ambitgate_releases
    ADD CONSTRAINT ambitgate_releases_pkey PRIMARY KEY (chunk_table, scope, release_id, source_id);
ALTER TABLE ONLY public.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (id);
