//! Gates one page of a corpus against its release, as a retriever would.
//!
//!     cargo run --example gate -- RELEASE KEY FOLDER PAGE

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use ambitgate::context::{Candidate, Candidates};
use ambitgate::gate::GateRequest;
use ambitgate::release::{ReleaseSettings, ShowRelease};
use ambitgate::{Digest, Engine, Home};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, release, key, folder, page] = &Vec::from_iter(env::args())[..] else {
        return Err("give a release, its public key, its folder of sources and a page".into());
    };
    let engine = Engine::open(Home::locate(None)?)?;
    let engine = engine.with_release(ReleaseSettings::folder(release, key));

    // An ingestion job stores these three with each chunk.
    let text = fs::read_to_string(Path::new(folder).join(page))?;
    let chunk = Candidate {
        chunk_id: "chunk-0",
        source_id: page,
        source_content_sha256: &Digest::of(&text).to_string(),
        context_release_id: &engine.call(ShowRelease { corpus: None })?.release.release_id,
    };

    let admitted = engine.gate(GateRequest::new("example", Candidates::new([chunk])?))?;
    let prompt = format!("{text}\n\nHow much leave do I have?");
    let assembly = admitted.record_assembly(["chunk-0"], &prompt)?;
    println!("the prompt may be sent; its record is {}", assembly.evidence.id);
    Ok(())
}
