//! Weighs all that is stated about one source. No I/O, and no clock.

use std::collections::{BTreeSet, HashMap};

use ambitgate_core::text::quote;
use ambitgate_core::{Digest, Time};

use super::git::Commit;
use crate::stated::{Stated, Statement, Status};
use crate::{Excluded, Exclusion, Reason, Source, Trust, When};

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
        content: Result<Digest, Exclusion>,
        now: Time,
    ) -> Result<Eligible, Excluded> {
        // An unreadable mark may have been a yes.
        let critical =
            self.all().any(|stated| stated.critical.as_ref().is_some_and(|c| *c != Ok(false)));
        let fault = self.all().find_map(|stated| stated.fault.as_deref());
        let content = content.and_then(|digest| fault.cloned().map_or(Ok(digest), Err));
        match content.map_err(|objection| vec![objection]).and_then(|it| self.admit(it, now)) {
            Ok(Eligible { source, code_paths }) => {
                Ok(Eligible { source: Source { source_id, critical, ..source }, code_paths })
            }
            Err(mut also) => {
                let owner = first(self.all(), |stated| &stated.owner).ok().flatten().cloned();
                Err(Excluded { source_id, objection: also.remove(0), also, owner, critical })
            }
        }
    }

    /// On failure, every objection: there is at least one.
    fn admit(&self, content_sha256: Digest, now: Time) -> Result<Eligible, Vec<Exclusion>> {
        let mut found = Exclusions::default();
        match found.check(self.held_by_rules(|stated| &stated.status)).flatten() {
            Some(Status::Archived) => found.add(Reason::Archived.because("it is archived")),
            Some(Status::Draft) => found.add(Reason::Draft.because("it is a draft")),
            Some(Status::Approved) | None => {}
        }
        let trust = found.check(self.held_by_rules(|stated| &stated.trust)).flatten();
        if trust == Some(Trust::Untrusted) {
            found.add(Reason::Untrusted.because("it is untrusted"));
        }
        let pinned = found.check(first(self.all(), |stated| &stated.digest)).flatten();
        if pinned.is_some_and(|pinned| *pinned != content_sha256) {
            let detail = format!("its digest is now {content_sha256}");
            found.add(Reason::ChangedSinceReview.because(detail));
        }
        let owner = found.check(
            first(self.all(), |stated| &stated.owner)
                .and_then(|owner| owner.ok_or_else(|| Reason::NoOwner.because("it has no owner"))),
        );
        let dates = found
            .check(first(self.all(), |stated| &stated.reviewed).and_then(|reviewed| {
                Ok((reviewed.copied(), self.expiry(reviewed.copied(), now)?))
            }));

        let mut code_paths = BTreeSet::new();
        for stated in self.all() {
            found.check(said(&stated.critical));
            let paths = found.check(said(&stated.code_paths)).flatten();
            code_paths.extend(paths.into_iter().flatten().cloned());
        }
        // A page cannot rank itself above the place that a rule gives it.
        let ranking = self.register.into_iter().chain(self.rules.iter().copied()).chain(self.all());
        let precedence = found.check(first(ranking, |stated| &stated.precedence)).flatten();
        let claims = found.check(first(self.all(), |stated| &stated.claims)).flatten();
        let (Some(owner), Some((reviewed, expires_at)), []) = (owner, dates, &*found.0) else {
            return Err(found.0);
        };
        let source = Source {
            source_id: String::new(),
            content_sha256,
            owner: owner.clone(),
            trust: trust.unwrap_or(Trust::Trusted),
            reviewed,
            reviewed_by_default: reviewed.is_some() && self.own().all(|s| s.reviewed.is_none()),
            date_in_page: self.is_dated_by_page(),
            expires_at,
            critical: false,
            precedence: precedence.copied().unwrap_or(0),
            claims: claims.cloned().unwrap_or_default(),
        };
        Ok(Eligible { source, code_paths })
    }

    /// The strongest place that gives an expiry or an interval decides; if both, the earlier.
    fn expiry(&self, reviewed: Option<When>, now: Time) -> Result<Time, Exclusion> {
        if let Some(review) = reviewed.filter(|review| review.is_future(now)) {
            return Err(Reason::FutureReview.because(format!("its review date is {review}")));
        }
        let (due, interval) = match self.decides_expiry() {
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

    fn decides_expiry(&self) -> Option<&'a Stated> {
        self.all().find(|stated| stated.due.is_some() || stated.interval.is_some())
    }

    /// Whether the expiry, or the review date that it is counted from, is written in the page.
    fn is_dated_by_page(&self) -> bool {
        let Some(deciding) = self.decides_expiry() else { return false };
        let is_page =
            |stated: &Stated| self.page.iter().flatten().any(|page| std::ptr::eq(*page, stated));
        let review = self.all().find(|stated| stated.reviewed.is_some());
        deciding.due.is_some() && is_page(deciding)
            || deciding.interval.is_some() && review.is_some_and(is_page)
    }

    /// The strongest statement, but never better than what the rules allow: otherwise an upload
    /// could declare itself trusted.
    fn held_by_rules<T: Ord + Copy + 'a>(
        &self,
        field: fn(&Stated) -> &Statement<T>,
    ) -> Result<Option<T>, Exclusion> {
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
        Err(Excluded { source_id, objection, also: Vec::new(), owner: Some(owner), critical })
    }
}

#[derive(Default)]
struct Exclusions(Vec<Exclusion>);

impl Exclusions {
    fn add(&mut self, objection: Exclusion) {
        self.0.push(objection);
    }

    fn check<T>(&mut self, outcome: Result<T, Exclusion>) -> Option<T> {
        outcome.map_err(|objection| self.add(objection)).ok()
    }
}

fn first<'a, T>(
    mut places: impl Iterator<Item = &'a Stated>,
    field: fn(&Stated) -> &Statement<T>,
) -> Result<Option<&'a T>, Exclusion> {
    places.find_map(|stated| said(field(stated)).transpose()).transpose()
}

fn said<T>(said: &Statement<T>) -> Result<Option<&T>, Exclusion> {
    said.as_ref().map(|said| said.as_ref().map_err(|objection| (**objection).clone())).transpose()
}
