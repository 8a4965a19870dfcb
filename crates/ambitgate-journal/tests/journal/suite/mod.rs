//! One suite for both stores.

mod keys;
pub mod pruning;
mod reading;
mod search;
mod writing;

use ambitgate_testkit::pgbouncer::PgBouncer;
use ambitgate_testkit::postgres::Postgres;

use crate::place::Place;

macro_rules! on_both_stores {
    ($($module:ident::$case:ident,)*) => {
        mod on_sqlite {
            $(#[test]
            fn $case() {
                super::$module::$case(&super::Place::sqlite());
            })*
        }

        /// One test, so that the cases share a server.
        #[test]
        fn on_postgresql() {
            let Some(server) = Postgres::start() else { return };
            for (n, (name, case)) in [$((stringify!($case), $module::$case as fn(&Place))),*].iter().enumerate() {
                eprintln!("{name}");
                case(&Place::postgres(server.database(&format!("case{n}"))));
            }
        }

        #[test]
        fn behind_a_pooler() {
            let Some(server) = Postgres::start() else { return };
            for (n, (name, case)) in [$((stringify!($case), $module::$case as fn(&Place))),*].iter().enumerate() {
                eprintln!("{name}");
                let database = format!("case{n}");
                server.database(&database);
                let Some(pooler) = PgBouncer::before_database(&server, &database) else { return };
                case(&Place::postgres(pooler.url()));
                pooler.assert_nothing_leaked(&server);
            }
        }
    };
}

on_both_stores! {
    keys::a_rotation_reaches_open_writers_and_keeps_old_evidence,
    keys::another_key_cannot_append,
    pruning::a_blob_goes_only_when_nothing_that_stays_cites_it,
    pruning::a_prune_that_is_cut_short_anywhere_is_finished_by_the_next,
    pruning::a_pruned_journal_is_copied_as_it_is,
    pruning::a_restore_leaves_out_what_the_latest_prune_removed,
    pruning::an_archive_that_does_not_hold_a_record_or_a_blob_lets_nothing_go,
    pruning::only_what_is_old_and_archived_goes_and_each_reader_says_so,
    pruning::searches_and_counts_cover_exactly_what_is_left,
    pruning::writers_archivers_and_pruners_at_once_lose_nothing,
    reading::a_blob_is_stored_once_and_read_back_whole,
    reading::a_held_value_is_shared_and_erasable,
    reading::a_record_reads_back_exactly,
    reading::a_snapshot_is_steady_and_blocks_no_writer,
    reading::an_empty_journal_verifies,
    reading::many_records_span_pages_and_blocks,
    search::an_index_that_hides_a_record_is_a_fault_until_it_is_built_again,
    search::an_index_that_names_the_wrong_record_is_not_believed,
    search::matches_a_plain_filter_however_far_the_index_has_come,
    search::odd_values_are_found,
    writing::a_clock_that_steps_back_revives_nothing,
    writing::a_confirmed_clock_lets_a_log_that_is_ahead_go_on,
    writing::a_failure_undoes_only_its_own_part_of_a_commit,
    writing::a_write_inside_a_write_is_refused,
    writing::concurrent_journals_never_overspend,
    writing::tables_agree_with_a_map,
}
