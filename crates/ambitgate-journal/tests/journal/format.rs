//! The tree, keys, checkpoints and receipts, against other people's implementations.

use ambitgate_journal::{Checkpoint, Error, EvidenceId, LogKey, LogVerifier, Receipt};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use signed_note::{Note, StandardSigner, StandardVerifier, VerifierList};
use tlog_tiles::{Hash, HashReader};

use crate::events::{append, noted};
use crate::place::{Place, fill};
use crate::suite::pruning::{archive, joined, notes, prune};

#[derive(Default)]
struct Reference(Vec<Hash>);

impl HashReader for Reference {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        Ok(indexes.iter().map(|&index| self.0[index as usize]).collect())
    }
}

#[test]
fn roots_and_proofs_are_those_of_tlog_tiles() {
    let place = Place::sqlite();
    let (journal, mut reference, mut ids) = (place.open(), Reference::default(), Vec::new());
    for size in 1..=35 {
        let id = append(&journal, noted(&size.to_string())).unwrap();
        let leaf = journal.prove(id).unwrap().record;
        reference
            .0
            .extend(tlog_tiles::stored_hashes(size - 1, leaf.as_bytes(), &reference).unwrap());
        ids.push(id);

        let note = Note::from_bytes(journal.checkpoint().unwrap().as_bytes()).unwrap();
        let verifier = StandardVerifier::new(&place.key.verifier().to_string()).unwrap();
        assert_eq!(note.verify(&VerifierList::new(vec![Box::new(verifier)])).unwrap().0.len(), 1);
        let checkpoint = tlog_tiles::Checkpoint::from_bytes(note.text()).unwrap();
        assert_eq!((checkpoint.origin(), checkpoint.size()), (place.key.verifier().origin(), size));
        assert_eq!(*checkpoint.hash(), tlog_tiles::tree_hash(size, &reference).unwrap());

        for &id in &ids {
            let receipt = journal.prove(id).unwrap();
            let expected = tlog_tiles::prove_record(size, id.index(), &reference).unwrap();
            assert!(receipt.proof.iter().map(|hash| Hash(hash.0)).eq(expected));
            assert_eq!(receipt.check(&place.key.verifier()).unwrap().id, id);
        }
    }
}

/// Checks a tlog-proof as its specification says, with none of our code. Returns the record.
fn check_tlog_proof(proof: &str, key: &str) -> Option<Vec<u8>> {
    let (head, checkpoint) = proof.split_once("\n\n")?;
    let mut lines = head.strip_prefix("c2sp.org/tlog-proof@v1\n")?.split('\n');
    let record = BASE64_STANDARD.decode(lines.next()?.strip_prefix("extra ")?).ok()?;
    let digits = lines.next()?.strip_prefix("index ")?;
    let index = digits.parse().ok().filter(|index: &u64| index.to_string() == digits)?;
    let hash = |line| Some(Hash(BASE64_STANDARD.decode(line).ok()?.try_into().ok()?));
    let path = lines.map(hash).collect::<Option<Vec<_>>>()?;

    let note = Note::from_bytes(checkpoint.as_bytes()).ok()?;
    note.verify(&VerifierList::new(vec![Box::new(StandardVerifier::new(key).ok()?)])).ok()?;
    let tree = tlog_tiles::Checkpoint::from_bytes(note.text()).ok()?;
    let leaf = tlog_tiles::record_hash(&record);
    tlog_tiles::check_record(&path, tree.size(), *tree.hash(), index, leaf).ok().map(|()| record)
}

#[test]
fn a_tlog_proof_needs_none_of_our_code_before_or_after_a_prune() {
    let place = Place::sqlite();
    let (journal, key) = (place.open(), place.key.verifier().to_string());
    let holds = |receipt: Receipt| {
        let proof = receipt.to_tlog_proof();
        assert_eq!(check_tlog_proof(&proof, &key).as_deref(), Some(receipt.record.as_bytes()));
        assert_eq!(check_tlog_proof(&proof.replace("\nindex ", "\nindex 1"), &key), None);
        assert_eq!(
            check_tlog_proof(&proof, &LogKey::generate().unwrap().verifier().to_string()),
            None
        );
        assert!(proof.ends_with(&receipt.checkpoint));
        assert_eq!(Receipt::from_tlog_proof(&proof), Some(Ok(receipt)));
    };
    // The first proof has no path.
    let mut ids = Vec::new();
    for gap in [0, 1, 5, 250, 3, 300] {
        notes(&journal, gap);
        ids.push(append(&journal, noted("é\n")).unwrap());
        holds(journal.prove(ids[ids.len() - 1]).unwrap());
        archive(&place, &journal);
        prune(&place, &journal, &ids[..1]).unwrap();
        holds(journal.prove(ids[0]).unwrap());
    }
    ids.into_iter().for_each(|id| holds(joined(&place).prove(id).unwrap()));
}

#[test]
fn signed_note_signs_as_we_do_and_may_add_a_witness() {
    let place = Place::sqlite();
    let ours = place.open().checkpoint().unwrap();
    let signer = |key: &LogKey| StandardSigner::new(&key.to_secret_text()).unwrap();
    let mut note = Note::new(Note::from_bytes(ours.as_bytes()).unwrap().text(), &[]).unwrap();
    note.add_sigs(&[&signer(&place.key)]).unwrap();
    assert_eq!(note.to_bytes(), ours.as_bytes());

    let witness = LogKey::generate().unwrap();
    note.add_sigs(&[&signer(&witness)]).unwrap();
    let witnessed: Checkpoint = String::from_utf8(note.to_bytes()).unwrap().parse().unwrap();
    assert!(witnessed.is_signed_by(&place.key.verifier()));
    assert!(!witnessed.is_signed_by(&witness.verifier()), "a witness is not the log");

    fill(&place.open(), 1);
    let of_another_text = ours.lines().last().unwrap();
    let spoilt: Checkpoint =
        (place.open().checkpoint().unwrap() + of_another_text).parse().unwrap();
    assert!(!spoilt.is_signed_by(&place.key.verifier()));
}

#[test]
fn a_checkpoint_survives_an_editor_but_not_an_edit() {
    let place = Place::sqlite();
    fill(&place.open(), 3);
    let note = place.open().checkpoint().unwrap();
    for saved in [
        format!("\u{feff}{}", note.replace('\n', "\r\n")),
        note.trim_end().into(),
        format!("\n{}\n\n", note.replace('\n', " \n")),
    ] {
        assert_eq!(place.faults(Some(&saved)), [""; 0], "{saved:?}");
    }
    assert!(place.faults(Some(&note.replace("\n3\n", "\n2\n")))[0].contains("not signed"));
    let refused = place.open().verify(&[], Some(&note.replace("\n3\n", "\n03\n")));
    assert_eq!(refused, Err(Error::Invalid("not a checkpoint: line 2 is not a size".into())));
}

#[test]
fn any_change_to_a_receipt_is_refused() {
    let place = Place::sqlite();
    let journal = place.open();
    fill(&journal, 2);
    let id = append(&journal, noted("allowed")).unwrap();
    let older = journal.checkpoint().unwrap();
    fill(&journal, 4);
    let receipt = journal.prove(id).unwrap();
    let changes: [&dyn Fn(&mut Receipt); 7] = [
        &|r| r.record = r.record.replace("allowed", "refused"),
        &|r| r.id = id.to_string().replacen('2', "3", 1).parse().unwrap(),
        &|r| r.id = "2-0123456789abcdef".parse().unwrap(),
        &|r| r.proof.swap(0, 1),
        &|r| r.proof.push(r.proof[0]),
        &|r| r.proof.truncate(2),
        &|r| r.checkpoint.clone_from(&older),
    ];
    for change in changes {
        let mut changed = receipt.clone();
        change(&mut changed);
        assert!(matches!(changed.check(&place.key.verifier()), Err(Error::Unproven(_))));
    }
    let other = place.key.successor().unwrap().verifier();
    assert!(matches!(receipt.check(&other), Err(Error::Unproven(_))));
}

#[test]
fn keys_round_trip_and_a_secret_is_never_shown() {
    let key = LogKey::generate().unwrap();
    let secret = key.to_secret_text();
    assert_eq!(format!("{secret}\r\n").parse::<LogKey>().unwrap().verifier(), key.verifier());
    assert_eq!(key.verifier().to_string().parse(), Ok(key.verifier()));
    let shown = format!("{key:?} {}", secret.parse::<LogVerifier>().unwrap_err());
    assert!(!shown.contains(&secret[secret.len() - 20..]));
    assert!(secret.replace("ambitgate/", "elsewhere/").parse::<LogKey>().is_err());
}

/// `text` with the characters in some range replaced.
fn spliced(text: &str, at: prop::sample::Index, length: usize, patch: &str) -> String {
    let start = at.index(text.chars().count());
    text.chars().take(start).chain(patch.chars()).chain(text.chars().skip(start + length)).collect()
}

#[test]
fn parsers_never_panic_and_accept_no_changed_claim() {
    let place = Place::sqlite();
    let id = append(&place.open(), noted("")).unwrap();
    let (note, key) = (place.open().checkpoint().unwrap(), place.key.verifier());
    let claim = |c: &Checkpoint| (c.origin().to_owned(), c.size(), c.root());
    let config = ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest!(config, |(at: prop::sample::Index, length in 0..4_usize, patch in "[-+0-9a-fx=/ \n—é]{0,3}")| {
        if let Ok(changed) = spliced(&note, at, length, &patch).parse::<Checkpoint>() {
            prop_assert!(!changed.is_signed_by(&key) || claim(&changed) == claim(&note.parse()?));
        }
        if let Ok(changed) = spliced(&key.to_string(), at, length, &patch).parse::<LogVerifier>() {
            prop_assert_eq!(&changed, &key);
        }
        let text = spliced(&id.to_string(), at, length, &patch);
        if let Ok(changed) = text.parse::<EvidenceId>() {
            prop_assert_eq!(changed.to_string(), text);
        }
    });
}
