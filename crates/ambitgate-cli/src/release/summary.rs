//! What a build tells people: who has what in, what is out and why, and how to get it in.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ambitgate::csv::csv_line;
use ambitgate_core::text::Printable;
use ambitgate_corpus::{Excluded, Exclusion, Survey, report};

/// Of one list, unless all of it is asked for.
const SHOWN: usize = 20;

pub(super) fn by_owner(
    out: &mut dyn Write,
    survey: &Survey,
    notes: &[String],
    all: bool,
) -> io::Result<()> {
    let most = if all { usize::MAX } else { SHOWN };
    let mut owners = BTreeMap::<Option<&str>, (usize, Vec<&Excluded>)>::new();
    for (owner, sources) in report::by_owner(survey.sources(), |it| Some(&it.owner)) {
        owners.entry(owner).or_default().0 = sources.len();
    }
    for (owner, excluded) in report::by_owner(survey.excluded(), |it| it.owner.as_deref()) {
        owners.entry(owner).or_default().1 = excluded;
    }
    for (owner, (included, mut excluded)) in owners {
        writeln!(out, "{}: {included} in, {} out", owner_name(owner), excluded.len())?;
        excluded.sort_by_key(|excluded| (!excluded.critical, excluded.objection.reason));
        let width = id_width(excluded.iter().take(most).map(|excluded| &*excluded.source_id));
        for excluded in excluded.iter().take(most) {
            let id = Printable(&excluded.source_id);
            let critical = if excluded.critical { " (critical)" } else { "" };
            for Exclusion { reason, detail } in excluded.objections() {
                writeln!(out, "  {id:width$}  {reason}{critical}: {detail}")?;
            }
        }
        more(out, excluded.len(), most)?;
    }

    let (included, excluded) = (survey.sources().len(), survey.excluded().len());
    writeln!(out, "\n{included} in, {excluded} out")?;
    for (reason, count) in survey.reasons() {
        writeln!(out, "  {count} {reason}: {}", reason.remedy())?;
    }
    match survey.sources().iter().filter(|source| source.reviewed_by_default).count() {
        0 => {}
        count => {
            writeln!(out, "note: the default review date is used for {count} of the {included}")?
        }
    }
    notes.iter().take(most).try_for_each(|note| writeln!(out, "note: {note}"))?;
    more(out, notes.len(), most)
}

fn more(out: &mut dyn Write, count: usize, most: usize) -> io::Result<()> {
    match count.saturating_sub(most) {
        0 => Ok(()),
        more => writeln!(out, "  and {more} more; `--all` lists them"),
    }
}

pub(super) fn excluded_as_csv(out: &mut dyn Write, survey: &Survey) -> io::Result<()> {
    writeln!(out, "owner,source_id,reason,detail,remedy")?;
    let mut excluded: Vec<_> = survey.excluded().iter().collect();
    excluded.sort_by_key(|excluded| &excluded.owner);
    for excluded @ Excluded { source_id, owner, .. } in excluded {
        let owner = owner.as_deref().unwrap_or_default();
        for Exclusion { reason, detail } in excluded.objections() {
            let cells = [owner, source_id, &reason.to_string(), detail, reason.remedy()];
            writeln!(out, "{}", csv_line(cells))?;
        }
    }
    Ok(())
}

pub(super) fn owner_name(owner: Option<&str>) -> Printable<'_> {
    Printable(owner.unwrap_or("(no owner)"))
}

/// The width of a column of ids. One long id does not widen it for all.
fn id_width<'a>(ids: impl Iterator<Item = &'a str>) -> usize {
    ids.map(|id| id.chars().count()).filter(|&width| width <= 48).max().unwrap_or(0)
}
