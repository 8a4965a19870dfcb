//! `lease show`: declared beside granted.

use std::collections::HashSet;
use std::io::{self, Write};

use ambitgate::files;
use ambitgate::lease::{Budget, Manifest, Shown, Summary};
use ambitgate_core::text::{Printable, quote};

/// The widest column of declared entries. A longer entry pushes its own row out.
const WIDEST: usize = 40;

pub(super) fn write(shown: &Shown, out: &mut dyn Write) -> io::Result<()> {
    let Summary { lease_id, status, name, purpose, issued_at, expires_at, .. } = &shown.summary;
    let Summary { parent_lease_id, ending, containment, heartbeat_at, .. } = &shown.summary;
    let reason = ending.as_ref().and_then(|ending| ending.reason.as_deref());
    let reason = reason.map(|reason| format!(": {}", quote(reason))).unwrap_or_default();
    let facts = [
        ("lease", Some(lease_id.to_string())),
        ("status", Some(format!("{status}{reason}"))),
        ("agent", Some(Printable(name).to_string())),
        ("purpose", Some(Printable(purpose).to_string())),
        ("parent", parent_lease_id.map(|id| id.to_string())),
        ("workspace", Some(files::shown(&shown.place.workspace))),
        ("issued", Some(format!("{issued_at:.0} (record {})", shown.summary.evidence.id))),
        ("expires", Some(format!("{expires_at:.0}"))),
        ("ended", ending.as_ref().map(|ending| format!("{:.0}", ending.at))),
        ("heartbeat", heartbeat_at.map(|at| format!("{at:.0}"))),
        ("containment", containment.map(|containment| containment.to_string())),
        ("spent", Some(shown.summary.spent.to_string())),
    ];
    for (label, fact) in facts {
        fact.map_or(Ok(()), |fact| writeln!(out, "{label:<15}{fact}"))?;
    }
    writeln!(out)?;
    comparison(&shown.declared, &shown.lease.manifest, Some(&shown.left), out)
}

pub(super) fn comparison(
    declared: &Manifest,
    granted: &Manifest,
    left: Option<&Budget>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut rows = vec![("", "DECLARED".to_owned(), "GRANTED".to_owned())];
    for ((name, declared), (_, granted)) in declared.lists().into_iter().zip(granted.lists()) {
        let held: HashSet<_> = granted.iter().collect();
        let asked: HashSet<_> = declared.iter().collect();
        let pairs = declared.iter().map(|it| (*it, if held.contains(it) { *it } else { "-" }));
        // What is inherited takes one row, since it is the same in every lease.
        let inherited: Vec<_> = granted.iter().copied().filter(|it| !asked.contains(it)).collect();
        let inherited = inherited.join(", ");
        let pairs = pairs.chain((!inherited.is_empty()).then_some(("-", inherited.as_str())));
        for (index, (asked, got)) in pairs.enumerate() {
            let label = if index == 0 { name } else { "" };
            rows.push((label, Printable(asked).to_string(), Printable(got).to_string()));
        }
    }
    let limits = declared.budget.limits().into_iter().zip(granted.budget.limits());
    for (index, ((name, asked), (_, got))) in limits.enumerate() {
        let Some(got) = got else { continue };
        let left = left.and_then(|left| left.limits()[index].1).filter(|left| *left != got);
        let left = left.map(|left| format!(", {left} left")).unwrap_or_default();
        rows.push((name, asked.map_or("-".into(), |it| it.to_string()), format!("{got}{left}")));
    }
    let width = rows.iter().map(|(_, asked, _)| asked.chars().count()).max();
    let width = width.unwrap_or_default().min(WIDEST);
    rows.iter()
        .try_for_each(|(label, asked, got)| writeln!(out, "{label:<15}{asked:<width$}  {got}"))
}
