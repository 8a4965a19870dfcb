//! Keeps verified releases in memory, and notices when one is no longer current.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ambitgate_core::context::files as names;
use ambitgate_core::text::quote;
use ambitgate_journal::{Journal, State, Tx};
use parking_lot::Mutex;

use super::history::{Adoption, Current, current};
use super::settings::{Place, Signer, Source};
use super::{Release, ReleaseFiles, ReleaseRef};
use crate::api::Caller;
use crate::{Engine, Error, ErrorKind, EvidenceId, Result, files};

/// One slot for each source, so that loading one corpus holds up no other.
#[derive(Default)]
pub(crate) struct Releases(Mutex<HashMap<Source, Arc<Mutex<Option<Loaded>>>>>);

/// A failure is kept too: a bad replacement is checked once, not for each request.
struct Loaded {
    stamps: Vec<Option<Stamp>>,
    held: Result<Arc<Held>>,
}

/// A verified release, and the corpus that it was loaded for.
pub(crate) struct Held {
    pub release: Release,
    pub corpus: String,
    /// For files: where the signature is. Otherwise the release came from the journal.
    pub signature_file: Option<PathBuf>,
    activation: Option<EvidenceId>,
}

impl Held {
    /// Inside a decision's transaction: makes sure that this release is the corpus's current one.
    ///
    /// `Ok(false)` means that another has been activated, which the caller must load.
    pub fn confirm(&self, tx: &mut Tx<'_>, caller: &Caller) -> Result<bool> {
        if self.is_current(tx)? {
            return Ok(true);
        }
        if self.activation.is_some() {
            return Ok(false);
        }
        let adoption = Adoption::new(self.corpus.clone(), &self.release, false, caller);
        if let Some(objection) = adoption.objection(tx)? {
            return Err(objection);
        }
        tx.append(&adoption)?;
        Ok(true)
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

impl Engine {
    /// The verified release of `source`, which a decision must still [`Held::confirm`].
    ///
    /// `stale` is one that failed that test.
    pub(crate) fn hold(&self, source: &Source, stale: Option<&Arc<Held>>) -> Result<Arc<Held>> {
        let known = self.releases().0.lock().get(source).cloned();
        let slot = match known {
            Some(slot) => slot,
            None => {
                // Callers choose the name, so one that does not exist must not take up a slot.
                if let Place::Corpus(name) = &source.place {
                    active(self.journal(), name)?;
                }
                self.releases().0.lock().entry(source.clone()).or_default().clone()
            }
        };
        let stamps: Vec<_> = source.watched().map(|path| Stamp::of(&path)).collect();
        let mut slot = slot.lock();
        if let Some(loaded) = slot.as_ref().filter(|loaded| loaded.stamps == stamps) {
            let held = loaded.held.clone()?;
            if !stale.is_some_and(|stale| Arc::ptr_eq(stale, &held)) {
                return Ok(held);
            }
        }
        // Dropped first, so that two large releases are not in memory for longer than requests need.
        *slot = None;
        let settled = stamps.iter().flatten().all(Stamp::is_settled);
        let held = source.load(self).map(Arc::new);
        let lasting = match (&held, &source.place) {
            (Ok(_), _) => true,
            (Err(error), Place::Files { .. }) => error.kind != ErrorKind::Unavailable,
            (Err(_), Place::Corpus(_)) => false,
        };
        if settled && lasting {
            *slot = Some(Loaded { stamps, held: held.clone() });
        }
        held
    }

    /// The release that a request to this engine would be decided against now.
    pub(crate) fn current_release(&self, corpus: Option<&str>) -> Result<Arc<Held>> {
        let source = self.release_settings().source(corpus)?;
        let held = self.hold(&source, None)?;
        if self.journal().read(|state| held.is_current(state))? {
            return Ok(held);
        }
        if held.activation.is_some() {
            return self.hold(&source, Some(&held));
        }
        let adoption = Adoption::new(held.corpus.clone(), &held.release, false, &Caller::Operator);
        self.journal().read(|state| adoption.objection(state))?.map_or(Ok(held), Err)
    }

    /// Calls `use_it` with the verified release that the gate would use now.
    pub fn with_current_release<T>(
        &self,
        corpus: Option<&str>,
        use_it: impl FnOnce(&Release) -> T,
    ) -> Result<T> {
        Ok(use_it(&self.current_release(corpus)?.release))
    }

    /// The source that an earlier decision was made against.
    pub(crate) fn recall_source(
        &self,
        corpus: &str,
        signature_file: Option<&Path>,
        release: &ReleaseRef,
    ) -> Result<Source> {
        let settings = self.release_settings();
        let Some(signature) = signature_file else { return settings.source(Some(corpus)) };
        if let Some(source) = settings.source(None).ok().filter(|source| source.corpus() == corpus)
        {
            return Ok(source);
        }
        Ok(Source {
            place: Place::Files { manifest: corpus.into(), signature: signature.into() },
            trust: Signer::Recalled(release.trust.restore(self.journal())?),
            timeout: None,
        })
    }
}

impl Source {
    fn watched(&self) -> impl Iterator<Item = PathBuf> {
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
        release.into_iter().flatten().chain(trust.into_iter().flatten())
    }

    fn load(&self, engine: &Engine) -> Result<Held> {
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
                        adoption.release.trust.restore(journal)
                    }
                    _ => anchor(),
                };
                (ReleaseFiles::stored(journal, &adoption.release)?, anchor?, None, Some(adopted_by))
            }
        };
        let corpus = self.corpus();
        let release = bytes.verify(&anchor, self.timeout);
        let release = release.map_err(|error| error.about(files::shown(corpus.as_ref())))?;
        if engine.is_writable() {
            bytes.store(journal, &release, &anchor)?;
        }
        Ok(Held { release, corpus, signature_file, activation })
    }
}

fn active(journal: &Journal, corpus: &str) -> Result<Current> {
    journal.read(|state| current(state, corpus))?.ok_or_else(|| {
        Error::insufficient("artifact_missing", format!("corpus {} has no release", quote(corpus)))
            .help("run `release activate`, or give a manifest, its signature and a key")
    })
}

/// Enough about a file to tell that it has changed.
#[derive(PartialEq, Eq)]
struct Stamp {
    identity: (u64, u64),
    size: u64,
    /// On Unix the time of the last change of any kind, which a program cannot set back.
    changed: Duration,
}

impl Stamp {
    #[cfg(unix)]
    fn of(path: &Path) -> Option<Self> {
        use std::os::unix::fs::MetadataExt as _;
        let file = fs::metadata(path).ok()?;
        let changed = Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
        Some(Self { identity: (file.dev(), file.ino()), size: file.len(), changed })
    }

    #[cfg(not(unix))]
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        let changed = file.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        Some(Self { identity: (0, 0), size: file.len(), changed })
    }

    /// File times move in ticks, so a file written this tick could change again and keep its stamp.
    fn is_settled(&self) -> bool {
        let whole_seconds = self.changed.subsec_nanos() == 0;
        let tick = Duration::from_millis(if whole_seconds { 2000 } else { 20 });
        SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(self.changed) > tick)
    }
}
