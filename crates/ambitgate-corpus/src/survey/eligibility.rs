//! Weighs all that is stated about one source. No I/O, and no clock.

use std::collections::{BTreeSet, HashMap};

use ambitgate_core::text::quote;
use ambitgate_core::{Digest, Time};

use super::git::Commit;
use crate::stated::{Said, Stated, Status};
use crate::{Excluded, Objection, Reason, Source, Trust, When};

/// The places that speak about one source. In each list the strongest comes first.
pub(super) struct Statements<'a> {
    pub register: Option<&'a Stated>,
    /// Front matter, then the freshness comment.
    pub page: [Option<&'a Stated>; 2],
    pub rules: &'a [&'a Stated],
    /// CODEOWNERS, then the last commit.
    pub implied: [Option<&'a Stated>; 2],
    /// The command's, then the settings'.
    pub defaults: [&'a Stated; 2],
}

/// An eligible source, and the code that it must not lag behind.
pub(super) struct Eligible {
    pub source: Source,
    pub code_paths: BTreeSet<String>,
}

impl<'a> Statements<'a> {
    /// `content` is the source's digest, or why it has none.
    pub fn judge(
        &self,
        source_id: String,
        content: Result<Digest, Objection>,
        now: Time,
    ) -> Result<Eligible, Excluded> {
        // An unreadable mark may have been a yes.
        let critical =
            self.all().any(|stated| stated.critical.as_ref().is_some_and(|c| *c != Ok(false)));
        match content.and_then(|digest| self.admit(digest, now)) {
            Ok(Eligible { source, code_paths }) => {
                Ok(Eligible { source: Source { source_id, critical, ..source }, code_paths })
            }
            Err(objection) => {
                let owner = first(self.all(), |stated| &stated.owner).ok().flatten().cloned();
                Err(Excluded { source_id, objection, owner, critical })
            }
        }
    }

    fn admit(&self, content_sha256: Digest, now: Time) -> Result<Eligible, Objection> {
        if let Some(fault) = self.all().find_map(|stated| stated.fault.as_deref()) {
            return Err(fault.clone());
        }
        match self.held_by_rules(|stated| &stated.status)? {
            Some(Status::Archived) => return Err(Reason::Archived.because("it is archived")),
            Some(Status::Draft) => return Err(Reason::Draft.because("it is a draft")),
            Some(Status::Approved) | None => {}
        }
        let trust = self.held_by_rules(|stated| &stated.trust)?.unwrap_or(Trust::Trusted);
        if trust == Trust::Untrusted {
            return Err(Reason::Untrusted.because("it is untrusted"));
        }
        if first(self.all(), |s| &s.digest)?.is_some_and(|pinned| *pinned != content_sha256) {
            let detail = format!("its digest is now {content_sha256}");
            return Err(Reason::ChangedSinceReview.because(detail));
        }
        let owner = first(self.all(), |stated| &stated.owner)?;
        let owner = owner.ok_or_else(|| Reason::NoOwner.because("it has no owner"))?;
        let reviewed = first(self.all(), |stated| &stated.reviewed)?.copied();
        let expires_at = self.expiry(reviewed, now)?;

        let mut code_paths = BTreeSet::new();
        for stated in self.all() {
            said(&stated.critical)?;
            code_paths.extend(said(&stated.code_paths)?.into_iter().flatten().cloned());
        }
        // A page cannot rank itself above the place that a rule gives it.
        let ranking = self.register.into_iter().chain(self.rules.iter().copied()).chain(self.all());
        let source = Source {
            source_id: String::new(),
            content_sha256,
            owner: owner.clone(),
            trust,
            reviewed,
            reviewed_by_default: reviewed.is_some() && self.own().all(|s| s.reviewed.is_none()),
            expires_at,
            critical: false,
            precedence: first(ranking, |stated| &stated.precedence)?.copied().unwrap_or(0),
            claims: first(self.all(), |stated| &stated.claims)?.cloned().unwrap_or_default(),
        };
        Ok(Eligible { source, code_paths })
    }

    /// The strongest place that gives an expiry or an interval decides; if both, the earlier.
    fn expiry(&self, reviewed: Option<When>, now: Time) -> Result<Time, Objection> {
        if let Some(review) = reviewed.filter(|review| review.is_future(now)) {
            return Err(Reason::FutureReview.because(format!("its review date is {review}")));
        }
        let (due, interval) = match self.all().find(|s| s.due.is_some() || s.interval.is_some()) {
            Some(stated) => (said(&stated.due)?, said(&stated.interval)?),
            None => (None, None),
        };
        let by_interval = reviewed.zip(interval).map(|(review, age)| age.after(review.start()));
        let expiry = due.map(|due| due.start()).into_iter().chain(by_interval).min();
        match (expiry, reviewed) {
            (Some(expiry), _) if now < expiry => Ok(expiry),
            (Some(expiry), _) => {
                let review = reviewed.map(|review| format!(", last reviewed {review}"));
                let detail =
                    format!("due {}{}", expiry.to_utc().date(), review.unwrap_or_default());
                Err(Reason::Overdue.because(detail))
            }
            (None, None) => Err(Reason::NoReviewDate.because("it has no review date")),
            (None, Some(review)) => {
                Err(Reason::NoExpiry.because(format!("reviewed {review}, but for how long?")))
            }
        }
    }

    /// The strongest statement, but never better than what the rules allow: otherwise an upload
    /// could declare itself trusted.
    fn held_by_rules<T: Ord + Copy + 'a>(
        &self,
        field: fn(&Stated) -> &Said<T>,
    ) -> Result<Option<T>, Objection> {
        let ceiling = first(self.rules.iter().copied(), field)?;
        Ok(first(self.all(), field)?.into_iter().chain(ceiling).min().copied())
    }

    /// The places that speak of this source in particular.
    fn own(&self) -> impl Iterator<Item = &'a Stated> + use<'a> {
        let direct = self.register.into_iter().chain(self.page.into_iter().flatten());
        direct.chain(self.rules.iter().copied()).chain(self.implied.into_iter().flatten())
    }

    fn all(&self) -> impl Iterator<Item = &'a Stated> + use<'a> {
        self.own().chain(self.defaults)
    }
}

impl Eligible {
    /// Keeps the source only if git shows none of its code changing after its review.
    pub fn in_step(self, changes: &HashMap<String, Commit>) -> Result<Source, Excluded> {
        let Self { source, code_paths } = self;
        let objection = code_paths.iter().find_map(|path| {
            let code = quote(path);
            Some(match (changes.get(path), source.reviewed) {
                (Some(change), Some(review)) if !change.is_after(review) => return None,
                (Some(change), Some(review)) => Reason::CodeChanged.because(format!(
                    "overdue: {code} changed on {}, last reviewed {review}",
                    change.day
                )),
                (Some(_), None) => {
                    Reason::NoReviewDate.because(format!("it is tied to {code}, so it needs one"))
                }
                (None, _) => Reason::UnreadableMetadata.because(format!(
                    "`code_paths`: git knows no {code}; paths start at the top of the repository"
                )),
            })
        });
        let Some(objection) = objection else { return Ok(source) };
        let Source { source_id, owner, critical, .. } = source;
        Err(Excluded { source_id, objection, owner: Some(owner), critical })
    }
}

fn first<'a, T>(
    mut places: impl Iterator<Item = &'a Stated>,
    field: fn(&Stated) -> &Said<T>,
) -> Result<Option<&'a T>, Objection> {
    places.find_map(|stated| said(field(stated)).transpose()).transpose()
}

fn said<T>(said: &Said<T>) -> Result<Option<&T>, Objection> {
    said.as_ref().map(|said| said.as_ref().map_err(|objection| (**objection).clone())).transpose()
}
