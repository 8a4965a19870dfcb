//! `journal uses` and `journal check-bundle`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ambitgate::api::{Backend, Outcome};
use ambitgate::evidence::{Bundle, ListUses, MakeBundle, Use};
use ambitgate::{Error, Result, files};
use ambitgate_core::text::{self, Printable, counted, quote};
use clap::Args;
use serde_json::json;

use super::proof::log_keys;
use super::prune::{Reach, say_elsewhere};
use super::window::Window;
use crate::release::Csv;
use crate::trust::SigstoreArgs;
use crate::{Context, Exit, input, output};

const BUNDLE_BYTES: u64 = 2 << 30;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ambitgate journal uses hr/leave.md --since 7d
  ambitgate journal uses hr/leave.md --since 2027-03-01 --until 2027-03-07 --bundle leave.json")]
pub(crate) struct Uses {
    /// The source's id in its release
    source: String,
    /// Only this corpus's source of that id [default: every corpus's]
    #[arg(long, value_name = "NAME")]
    corpus: Option<String>,
    #[command(flatten)]
    window: Window,
    #[command(flatten)]
    csv: Csv,
    /// Write them to a file with their proof, for `journal check-bundle`
    #[arg(long, value_name = "FILE", conflicts_with = "csv")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    reach: Reach,
}

impl Uses {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (csv, (since, until)) = (self.csv.wanted(context)?, self.window.ends()?);
        let (source_id, corpus, backend) =
            (self.source, self.corpus, self.reach.searcher(context)?);
        if let Some(file) = self.bundle {
            let question = MakeBundle { source_id, corpus, since, until, before: None };
            return write_bundle(context, &backend, question, &file);
        }
        let mut query = ListUses { source_id, corpus, since, until, csv, ..ListUses::default() };
        let (mut uses, mut elsewhere) = (Vec::new(), None);
        loop {
            let page = backend.call(query.clone())?;
            elsewhere = page.elsewhere.or(elsewhere);
            match page.csv {
                Some(lines) if !output::print(|out| out.write_all(lines.as_bytes()))? => break,
                Some(_) => {}
                None => uses.extend(page.uses),
            }
            let Some(next) = page.next else { break };
            query.before = Some(next);
        }
        if !csv {
            let answer = json!({"uses": uses, "elsewhere": elsewhere});
            context.print(&answer, |out| list(out, &query.source_id, &uses))?;
        }
        let _ = say_elsewhere(elsewhere.as_ref(), &mut io::stderr());
        Ok(Exit::OK)
    }
}

fn write_bundle(
    context: &Context,
    backend: &Backend,
    question: MakeBundle,
    file: &Path,
) -> Result<Exit> {
    let mut bundle = backend.call(question.clone())?;
    while bundle.next.is_some() {
        bundle.extend(backend.call(MakeBundle { before: bundle.next, ..question.clone() })?);
    }
    let _ = say_elsewhere(bundle.elsewhere.as_ref(), &mut io::stderr());
    if bundle.calls.is_empty() {
        let reason = format!("no model call held {} then", quote(&question.source_id));
        return Err(
            Error::insufficient("no_uses", reason).help("a bundle proves only what happened")
        );
    }
    let bytes =
        serde_json::to_vec(&bundle).map_err(|error| Error::invalid("bundle_invalid", error))?;
    if bytes.len() as u64 > BUNDLE_BYTES {
        let reason = format!("the bundle would be over {} GiB", BUNDLE_BYTES >> 30);
        return Err(
            Error::invalid("too_large", reason).help("make several, with --since and --until")
        );
    }
    files::replace(&std::path::absolute(file).map_err(|it| input::unreadable(file, it))?, &bytes)?;
    let (calls, editions) = (bundle.calls.len(), bundle.releases.len());
    context.print(
        &json!({"bundle": file.to_string_lossy(), "calls": calls, "editions": editions, "elsewhere": bundle.elsewhere}),
        |out| {
            let (calls, editions) = (counted(calls, "model call"), counted(editions, "edition"));
            writeln!(out, "{} has {calls}, under {editions}", files::shown(file))
        },
    )?;
    Ok(Exit::OK)
}

/// Each call, under the version that it held.
fn list(out: &mut dyn Write, source_id: &str, uses: &[Use]) -> io::Result<()> {
    let mut by_version = BTreeMap::<_, Vec<_>>::new();
    for it in uses {
        by_version.entry((&it.corpus, &it.source_content_sha256)).or_default().push(it);
    }
    let mut by_version = Vec::from_iter(by_version);
    by_version.sort_by_key(|(_, uses)| Reverse(uses[0].id));
    for ((corpus, digest), uses) in &by_version {
        writeln!(out, "version {}, in corpus {}", Printable(digest), Printable(corpus))?;
        for Use { at, id, request_id, chunk_ids, release, .. } in uses {
            let (id, request) = (id.to_string(), quote(request_id));
            let (chunks, edition) = (counted(chunk_ids.len(), "chunk"), release.manifest_sha256);
            writeln!(
                out,
                "  {at:.0}  {id:<21}  request {request}, {chunks}, edition {edition:.12}"
            )?;
        }
    }
    let (calls, versions) =
        (counted(uses.len(), "model call"), counted(by_version.len(), "version"));
    writeln!(out, "{calls} held {}, at {versions}", quote(source_id))
}

#[derive(Args)]
#[command(after_help = "\
Exit status: 0 it proves each of its calls, 1 it does not.

Example:
  ambitgate journal check-bundle leave.json --log-key log.key --key docs.pub")]
pub(crate) struct CheckBundle {
    /// What `journal uses --bundle` wrote
    file: PathBuf,
    /// The journal's public key, or a file of them
    #[arg(long, value_name = "KEY", required = true)]
    log_key: Vec<String>,
    /// A key that signs releases; repeat it for each
    #[arg(long, value_name = "PUB", required_unless_present = "certificate_identity")]
    key: Vec<PathBuf>,
    #[command(flatten)]
    sigstore: SigstoreArgs,
}

impl CheckBundle {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let log_keys = log_keys(&self.log_key)?;
        let signers = self.sigstore.signers(self.key).map(|signer| signer.load());
        let signers = signers.collect::<Result<Vec<_>>>()?;
        let bytes = input::read(&self.file, BUNDLE_BYTES)?;
        let checked =
            parse(&bytes).and_then(|bundle| Ok((bundle.check(&log_keys, &signers)?, bundle)));
        let (uses, bundle) = match checked {
            Ok(proven) => proven,
            Err(Error { code, reason, .. }) if code == "unproven" => {
                context.print(&json!({"valid": false, "reason": reason}), |out| {
                    writeln!(
                        out,
                        "{} does not hold: {}",
                        input::name(&self.file),
                        Printable(&reason)
                    )
                })?;
                return Ok(Outcome::No.into());
            }
            Err(error) => return Err(error),
        };
        let Bundle { question, next, elsewhere, .. } = bundle;
        let answer = json!({"valid": true, "question": question, "next": next, "elsewhere": elsewhere, "uses": uses});
        context.print(&answer, |out| {
            list(out, &question.source_id, &uses)?;
            if let Some(elsewhere) = &elsewhere {
                writeln!(out, "it was made without all the records: {elsewhere}")?;
            }
            if next.is_some() {
                writeln!(out, "this is one page of a longer answer")?;
            }
            writeln!(
                out,
                "each is proven; only the journal itself can show that there were no others"
            )
        })?;
        Ok(Exit::OK)
    }
}

fn parse(bytes: &[u8]) -> Result<Bundle> {
    let refuse = |error: &dyn std::fmt::Display| {
        Error::refused("unproven", format!("not a bundle: {error}"))
    };
    serde_json::from_str(&text::decode(bytes).map_err(|it| refuse(&it))?).map_err(|it| refuse(&it))
}
