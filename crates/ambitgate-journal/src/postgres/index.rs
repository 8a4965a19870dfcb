//! The search index in PostgreSQL, shared by all replicas.

use super::pool::{Pool, Session, column, text, unsigned};
use super::{BEGIN_READ, BEGIN_WRITE};
use crate::store::{Block, IndexUpdate, IndexView, Term, decode_progress, encode_progress, signed};
use crate::{Error, EvidenceId, Result};

/// Keeps each statement of an update well within the time that the server is given.
const BLOCKS_AT_ONCE: usize = 8192;

const LOCK: &str = "SELECT last FROM ambitgate.index_progress WHERE id FOR UPDATE";

pub(super) struct Index<'a> {
    session: Session<'a>,
    last: Option<EvidenceId>,
}

impl<'a> Index<'a> {
    pub fn read(pool: &'a Pool) -> Result<Self> {
        Self::begin(pool, BEGIN_READ, "SELECT last FROM ambitgate.index_progress WHERE id")
    }

    fn begin(pool: &'a Pool, begin: &str, query: &'static str) -> Result<Self> {
        let (session, last) = pool.begin(begin, query)?;
        Ok(Self { session, last: last.and_then(|last| decode_progress(&last)) })
    }

    fn block(&self, sql: &'static str, term: &Term, index: u64) -> Result<Option<Block>> {
        let (field, value) = (term.field.as_bytes(), term.value.as_bytes());
        let rows = self.session.query(sql, &[&field, &value, &signed(index)])?;
        rows.first()
            .map(|row| Ok(Block { last: unsigned(row, 0)?, gaps: column(row, 1)? }))
            .transpose()
    }
}

impl IndexView for Index<'_> {
    fn last(&self) -> Result<Option<EvidenceId>> {
        Ok(self.last)
    }

    fn block_from(&self, term: &Term, index: u64) -> Result<Option<Block>> {
        let sql = "SELECT last, gaps FROM ambitgate.index_blocks
            WHERE field = $1 AND value = $2 AND last >= $3 ORDER BY last LIMIT 1";
        self.block(sql, term, index)
    }

    fn block_before(&self, term: &Term, index: u64) -> Result<Option<Block>> {
        let sql = "SELECT last, gaps FROM ambitgate.index_blocks
            WHERE field = $1 AND value = $2 AND last < $3 ORDER BY last DESC LIMIT 1";
        self.block(sql, term, index)
    }

    fn each_block(&self, visit: &mut dyn FnMut(Term, Block) -> Result<()>) -> Result<()> {
        let sql = "SELECT field, value, last, gaps FROM ambitgate.index_blocks
            WHERE (field, value, last) > ($1, $2, $3) ORDER BY field, value, last LIMIT 4096";
        let mut after = (Vec::<u8>::new(), Vec::<u8>::new(), i64::MIN);
        loop {
            let rows = self.session.query(sql, &[&after.0, &after.1, &after.2])?;
            let Some(end) = rows.last() else { return Ok(()) };
            after = (column(end, 0)?, column(end, 1)?, column(end, 2)?);
            for row in &rows {
                // A negative end, which no search finds, must not pass for a positive one.
                let block = Block { last: column::<i64>(row, 2)? as u64, gaps: column(row, 3)? };
                visit(Term { field: text(row, 0)?, value: text(row, 1)? }, block)?;
            }
        }
    }

    fn count(&self, term: &Term) -> Result<u64> {
        let sql = "SELECT count FROM ambitgate.index_counts WHERE field = $1 AND value = $2";
        let count = self.session.value(sql, &[&term.field.as_bytes(), &term.value.as_bytes()])?;
        Ok(count.map_or(0, i64::unsigned_abs))
    }

    fn top(&self, field: &str, limit: usize) -> Result<Vec<(String, u64)>> {
        let sql = "SELECT value, count FROM ambitgate.index_counts WHERE sha256(field) = sha256($1)
            ORDER BY count DESC, value LIMIT $2";
        let rows = self.session.query(sql, &[&field.as_bytes(), &signed(limit)])?;
        rows.iter().map(|row| Ok((text(row, 0)?, unsigned(row, 1)?))).collect()
    }
}

pub(super) fn update(pool: &Pool, update: &IndexUpdate) -> Result<()> {
    let Index { session, last } = Index::begin(pool, BEGIN_WRITE, LOCK)?;
    // Without the row there is no lock, and the same records would be indexed for ever.
    if session.value::<bool>("SELECT id FROM ambitgate.index_progress WHERE id", &[])?.is_none() {
        return Err(Error::Damaged("ambitgate.index_progress has lost its row".into()));
    }
    if last != update.found {
        return Ok(());
    }
    if update.afresh {
        session.script("DELETE FROM ambitgate.index_blocks; DELETE FROM ambitgate.index_counts")?;
    }
    add(&session, &update.blocks)?;
    let progress = "UPDATE ambitgate.index_progress SET last = $1 WHERE id";
    session.commit_with(progress, &[&encode_progress(update.last).into_bytes()])
}

pub(super) fn trim(pool: &Pool, terms: &[Term], start: u64) -> Result<()> {
    // Each block that begins before `start` goes, and what it has from there on is added again.
    let take = "
        WITH taken AS (
            DELETE FROM ambitgate.index_blocks WHERE ctid = ANY (ARRAY(
                SELECT found.ctid FROM unnest($1::bytea[], $2::bytea[]) AS term (field, value),
                LATERAL (
                    SELECT ctid FROM ambitgate.index_blocks AS block
                    WHERE block.field = term.field AND block.value = term.value
                        AND last < $3::bigint + 65536
                        AND last - get_byte(gaps, 0) - 256 * get_byte(gaps, 1) < $3::bigint
                    OFFSET 0
                ) AS found
            )) RETURNING *
        ), counted AS (
            INSERT INTO ambitgate.index_counts AS known
            SELECT field, value, -sum(octet_length(gaps)) / 2 FROM taken GROUP BY field, value
            ON CONFLICT (field, value) DO UPDATE SET count = known.count + excluded.count
        )
        SELECT field, value, last, gaps FROM taken WHERE last >= $3::bigint";
    let drop_empty = "
        DELETE FROM ambitgate.index_counts WHERE ctid = ANY (ARRAY(
            SELECT (
                SELECT ctid FROM ambitgate.index_counts AS known
                WHERE known.field = term.field AND known.value = term.value AND count <= 0
            ) FROM unnest($1::bytea[], $2::bytea[]) AS term (field, value)
        ))";
    for terms in terms.chunks(BLOCKS_AT_ONCE) {
        let Index { session, .. } = Index::begin(pool, BEGIN_WRITE, LOCK)?;
        let (fields, values): (Vec<_>, Vec<_>) =
            terms.iter().map(|term| (term.field.as_bytes(), term.value.as_bytes())).collect();
        let rest = |row| {
            let block = Block { last: unsigned(row, 2)?, gaps: column(row, 3)? };
            Ok((Term { field: text(row, 0)?, value: text(row, 1)? }, block.since(start)))
        };
        let rows = session.query(take, &[&fields, &values, &signed(start)])?;
        add(&session, &rows.iter().map(rest).collect::<Result<Vec<_>>>()?)?;
        session.commit_with(drop_empty, &[&fields, &values])?;
    }
    Ok(())
}

fn add(session: &Session<'_>, blocks: &[(Term, Block)]) -> Result<()> {
    let add = "
        WITH added AS (
            INSERT INTO ambitgate.index_blocks
            SELECT * FROM unnest($1::bytea[], $2::bytea[], $3::bigint[], $4::bytea[]) RETURNING *
        )
        INSERT INTO ambitgate.index_counts AS known
        SELECT field, value, sum(octet_length(gaps)) / 2 FROM added GROUP BY field, value
        ON CONFLICT (field, value) DO UPDATE SET count = known.count + excluded.count";
    for blocks in blocks.chunks(BLOCKS_AT_ONCE) {
        let (fields, values, lasts, gaps): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = blocks
            .iter()
            .map(|(term, b)| {
                (term.field.as_bytes(), term.value.as_bytes(), signed(b.last), &b.gaps)
            })
            .collect();
        session.query(add, &[&fields, &values, &lasts, &gaps])?;
    }
    Ok(())
}
