//! A bound on the values in a JSON text. Each takes hundreds of bytes once it is parsed, so a
//! limit on the text's size does not bound the memory.

const MAX: usize = 500_000;

/// Counts the elements and members without parsing, and says what is wrong if there are too many.
pub fn check_value_count(json: &[u8]) -> Result<(), String> {
    if json.len() <= MAX {
        return Ok(());
    }
    let (mut bytes, mut in_string, mut count) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    if count > MAX { Err(format!("there are more than {MAX} JSON values")) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_count_and_the_text_of_a_string_does_not() {
        let check = |zeros| {
            let text = format!("\\\"{}\\", ",[{".repeat(MAX));
            check_value_count(json!({text: vec![0; zeros]}).to_string().as_bytes())
        };
        assert_eq!(check(MAX - 1), Ok(()));
        assert_eq!(check(MAX).unwrap_err(), "there are more than 500000 JSON values");
    }
}
