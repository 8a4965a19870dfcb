//! Keeps verified releases in memory, and notices when one is no longer current.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ambitgate_core::context::files as names;
use ambitgate_core::suggest::nearest;
use ambitgate_core::text::quote;
use ambitgate_journal::{self as journal, Event as _, Journal, State, Tx};
use parking_lot::Mutex;

use super::history::{Adoption, Current, corpus_names, current};
use super::owners::Owners;
use super::stamp::{Stamp, Stamps};
use super::{Anchor, Release, ReleaseFiles, ReleaseRef};
use crate::engine::Caller;
use crate::source::{Place, Signer, Source};
use crate::{Digest, Engine, Error, ErrorKind, EvidenceId, Result, files};

/// One slot for each source, so that loading one corpus holds up no other.
#[derive(Default)]
pub(crate) struct Releases(Mutex<HashMap<Source, Arc<Mutex<Option<Loaded>>>>>);

/// A failure is kept too: a bad replacement is checked once, not for each request.
struct Loaded {
    stamps: Stamps,
    /// For a corpus: its activation before loading. A failure holds only until the next.
    activation: Option<EvidenceId>,
    held: Result<Arc<LoadedRelease>>,
}

/// A verified release, and the corpus that it was loaded for.
pub(crate) struct LoadedRelease {
    pub release: Release,
    pub corpus: String,
    /// For files: where the signature is. Otherwise the release came from the journal.
    pub signature_file: Option<PathBuf>,
    activation: Option<EvidenceId>,
    owners: LazyOwners,
}

/// The owners of one release, read when first asked for so that a PASS never waits for them.
#[derive(Default)]
struct LazyOwners {
    owners: OnceLock<Owners>,
    /// A file that was not the manifest's list, and need not be read for each denial.
    unfit: Mutex<Option<Stamp>>,
}

impl LoadedRelease {
    /// Inside a decision's transaction: makes sure that this release is the corpus's current one.
    ///
    /// `Ok(false)` means that another has been activated, which the caller must load. So it
    /// must if a prune has taken the documents of a release from files, which loading stores again.
    pub fn confirm(&self, tx: &mut Tx<'_>, caller: &Caller) -> Result<bool> {
        let is_current = self.is_current(tx)?;
        if self.activation.is_some() {
            return Ok(is_current);
        }
        if is_current {
            return are_stored(tx, &self.release.reference().blobs());
        }
        let adoption = Adoption::new(self.corpus.clone(), &self.release, false, caller);
        if let Some(objection) = adoption.objection(tx, tx.now())? {
            return Err(objection);
        }
        let are_stored = are_stored(tx, &adoption.blobs())?;
        are_stored.then(|| tx.append(&adoption)).transpose()?;
        Ok(are_stored)
    }

    pub fn owners(&self, engine: &Engine) -> Result<Option<&Owners>> {
        let LazyOwners { owners, unfit } = &self.owners;
        if owners.get().is_none() {
            let file = self.signature_file.is_some().then_some(&*self.corpus);
            let stamp =
                file.and_then(|it| Stamp::of(&Path::new(it).with_file_name(names::SOURCES)));
            if stamp.is_none() || stamp != *unfit.lock() {
                match Owners::read(engine, self.release.manifest(), file)? {
                    Some(read) => drop(owners.set(read)),
                    None => *unfit.lock() = stamp.filter(Stamp::is_settled),
                }
            }
        }
        Ok(owners.get())
    }

    fn is_current(&self, state: &dyn State) -> Result<bool> {
        Ok(current(state, &self.corpus)?.is_some_and(|now| match self.activation {
            Some(activation) => now.adopted_by == activation,
            // A report that arrives after its manifest must still date the corpus.
            None if now.adoption.build.is_none() && self.release.built_at().is_some() => false,
            None => {
                now.adoption.release.manifest_sha256 == self.release.reference().manifest_sha256
            }
        }))
    }
}

pub(super) fn are_stored(tx: &Tx<'_>, blobs: &[Digest]) -> Result<bool> {
    match tx.require_blobs(blobs) {
        Err(journal::Error::NoSuchBlob(_)) => Ok(false),
        found => Ok(found.map(|()| true)?),
    }
}

/// The verified release of `source`, which a decision must still [`LoadedRelease::confirm`].
///
/// `stale` is one that failed that test.
pub(crate) fn hold(
    engine: &Engine,
    source: &Source,
    stale: Option<&Arc<LoadedRelease>>,
) -> Result<Arc<LoadedRelease>> {
    let known = engine.cache::<Releases>().0.lock().get(source).cloned();
    let slot = match known {
        Some(slot) => slot,
        None => {
            // Callers choose the name, so one that does not exist must not take up a slot.
            source.activation(engine.journal())?;
            engine.cache::<Releases>().0.lock().entry(source.clone()).or_default().clone()
        }
    };
    let stamps = source.stamps();
    let mut slot = slot.lock();
    if let Some(loaded) = slot.as_ref().filter(|loaded| loaded.stamps == stamps) {
        let still_holds = match &loaded.held {
            Ok(held) => !stale.is_some_and(|stale| Arc::ptr_eq(stale, held)),
            Err(_) => loaded.activation == source.activation(engine.journal())?,
        };
        if still_holds {
            return loaded.held.clone();
        }
    }
    // Dropped first, so that two large releases are not in memory for longer than requests need.
    *slot = None;
    let activation = source.activation(engine.journal())?;
    let (stamps, held) = source.load_steady(engine);
    let lasting = match (&held, &source.place) {
        (Ok(_), _) => true,
        (Err(error), Place::Files { .. }) => error.kind != ErrorKind::Unavailable,
        (Err(error), Place::Corpus(_)) => error.kind == ErrorKind::Invalid,
    };
    if let Some(stamps) = stamps.filter(|_| lasting) {
        *slot = Some(Loaded { stamps, activation, held: held.clone() });
    }
    held
}

/// The release that a request to this engine would be decided against now.
pub(crate) fn current_release(engine: &Engine, corpus: Option<&str>) -> Result<Arc<LoadedRelease>> {
    let source = engine.release_settings().source(corpus)?;
    let held = hold(engine, &source, None)?;
    if engine.journal().read(|state| held.is_current(state))? {
        return Ok(held);
    }
    if held.activation.is_some() {
        return hold(engine, &source, Some(&held));
    }
    let adoption = Adoption::new(held.corpus.clone(), &held.release, false, &Caller::Operator);
    engine.journal().read(|state| adoption.objection(state, state.now()))?.map_or(Ok(held), Err)
}

/// As [`current_release`], for a corpus as records and reports name it: the engine's own files go
/// by the path of their manifest.
pub(crate) fn reported_release(
    engine: &Engine,
    corpus: Option<&str>,
) -> Result<Arc<LoadedRelease>> {
    let own = engine.release_settings().source(None).map(|source| source.corpus());
    current_release(engine, corpus.filter(|name| own.as_deref() != Ok(name)))
}

/// Calls `use_it` with the verified release that the gate would use now.
pub fn with_current_release<T>(
    engine: &Engine,
    corpus: Option<&str>,
    use_it: impl FnOnce(&Release) -> T,
) -> Result<T> {
    Ok(use_it(&current_release(engine, corpus)?.release))
}

/// The source that an earlier decision was made against.
pub(crate) fn recall_source(
    engine: &Engine,
    corpus: &str,
    signature_file: Option<&Path>,
    release: &ReleaseRef,
) -> Result<Source> {
    let settings = engine.release_settings();
    let Some(signature) = signature_file else { return settings.source(Some(corpus)) };
    if let Some(source) = settings.source(None).ok().filter(|source| source.corpus() == corpus) {
        return Ok(source);
    }
    Ok(Source {
        place: Place::Files { manifest: corpus.into(), signature: signature.into() },
        trust: Signer::Recalled(release.trust.restore(engine.journal())?),
        timeout: None,
    })
}

impl Source {
    /// Loads again if the files were swapped meanwhile, since what was read may be a mix of two
    /// releases. The stamps come back only if they can vouch for what was loaded.
    fn load_steady(&self, engine: &Engine) -> (Option<Stamps>, Result<Arc<LoadedRelease>>) {
        let mut tries_left = 3;
        loop {
            let before = self.stamps();
            let settled = before.iter().flatten().all(Stamp::is_settled);
            let held = self.load(engine).map(Arc::new);
            // Not in the first decision, which holds the journal's lock.
            held.iter().for_each(|held| held.release.manifest().prepare_lookups());
            let steady = before == self.stamps();
            tries_left -= 1;
            if steady || tries_left == 0 {
                return ((steady && settled).then_some(before), held);
            }
        }
    }

    fn activation(&self, journal: &Journal) -> Result<Option<EvidenceId>> {
        match &self.place {
            Place::Corpus(name) => Ok(Some(active(journal, name)?.adopted_by)),
            Place::Files { .. } => Ok(None),
        }
    }

    fn stamps(&self) -> Stamps {
        let release = match &self.place {
            Place::Files { manifest, signature } => Some([
                manifest.clone(),
                signature.clone(),
                manifest.with_file_name(names::FRESHNESS_REPORT),
            ]),
            Place::Corpus(_) => None,
        };
        let trust = match &self.trust {
            Signer::Configured(trust) => [trust.key.clone(), trust.trusted_root.clone()],
            Signer::Recalled(_) => [None, None],
        };
        release
            .into_iter()
            .flatten()
            .chain(trust.into_iter().flatten())
            .map(|path| Stamp::of(&path))
            .collect()
    }

    fn load(&self, engine: &Engine) -> Result<LoadedRelease> {
        let journal = engine.journal();
        let anchor = || match &self.trust {
            Signer::Configured(trust) => trust.load(),
            Signer::Recalled(anchor) => Ok(anchor.clone()),
        };
        let (bytes, anchor, signature_file, activation) = match &self.place {
            Place::Files { manifest, signature } => {
                (ReleaseFiles::read(manifest, signature)?, anchor()?, Some(signature.clone()), None)
            }
            Place::Corpus(name) => {
                let Current { adoption, adopted_by, .. } = active(journal, name)?;
                let anchor = match &self.trust {
                    Signer::Configured(trust) if trust.is_empty() => {
                        // The signer is the activation's, but a root still demands its proof.
                        let activated = adoption.release.trust.restore(journal)?;
                        let trusted_root = trust.load()?.trusted_root.or(activated.trusted_root);
                        Ok(Anchor { trusted_root, ..activated })
                    }
                    _ => anchor(),
                };
                (ReleaseFiles::stored(journal, &adoption.release)?, anchor?, None, Some(adopted_by))
            }
        };
        let corpus = self.corpus();
        let release =
            bytes.verify_for(engine.is_writable().then_some(journal), &anchor, self.timeout);
        let release = release.map_err(|error| error.about(files::shown(corpus.as_ref())))?;
        if engine.is_writable() {
            bytes.store(journal, &release, &anchor)?;
        }
        Ok(LoadedRelease {
            release,
            corpus,
            signature_file,
            activation,
            owners: LazyOwners::default(),
        })
    }
}

fn active(journal: &Journal, corpus: &str) -> Result<Current> {
    if let Some(now) = journal.read(|state| current(state, corpus))? {
        return Ok(now);
    }
    let names = journal.read(|state| corpus_names(state))?;
    let help = match nearest(corpus, names.iter().map(String::as_str)) {
        Some(name) => format!("did you mean {}?", quote(name)),
        None if names.is_empty() => {
            "run `release activate`, or give a manifest, its signature and a key".into()
        }
        None => "name the corpus that you gave to `release activate`, or activate a release for this one".into(),
    };
    let reason = format!("corpus {} has no release", quote(corpus));
    Err(Error::insufficient("artifact_missing", reason).help(help))
}
