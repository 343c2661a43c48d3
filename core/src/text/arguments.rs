//! Splitting a line into words with the quoting of inline commands and `redis.conf`.

use super::{before_nul, is_space, skip_spaces};

/// Double quotes take `\n`, `\r`, `\t`, `\b`, `\a` and `\xHH`; single quotes take only `\'`. A NUL ends the line.
///
/// Gives `None` when a quote is not closed, or is closed in the middle of a word.
pub fn split_arguments(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    let mut rest = skip_spaces(before_nul(line));
    while !rest.is_empty() {
        let bare = rest.iter().take_while(|byte| !b" \t\r\n\"'".contains(byte)).count();
        let mut word = rest[..bare].to_vec();
        rest = &rest[bare..];
        if let [quote @ (b'"' | b'\''), quoted @ ..] = rest {
            rest = unquote(*quote, quoted, &mut word)?;
        }
        words.push(word);
        rest = skip_spaces(rest);
    }
    Some(words)
}

/// `word` in double quotes and printable ASCII, such that [`split_arguments`] reads it back.
pub fn quoted(word: &[u8]) -> Vec<u8> {
    let mut text = vec![b'"'];
    for &byte in word {
        match byte {
            b'\'' => text.push(byte),
            0x07 => text.extend(b"\\a"),
            0x08 => text.extend(b"\\b"),
            _ => text.extend(byte.escape_ascii()),
        }
    }
    text.push(b'"');
    text
}

/// Adds the quoted bytes to `word`, and gives what follows the closing quote.
fn unquote<'a>(quote: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let (byte, rest) = match text {
            [] => return None,
            [b'\\', escaped, rest @ ..] if quote == b'"' => unescape(*escaped, rest),
            [b'\\', b'\'', rest @ ..] => (b'\'', rest),
            [byte, rest @ ..] if *byte == quote => {
                return rest.first().is_none_or(|&next| is_space(next)).then_some(rest);
            }
            [byte, rest @ ..] => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

fn unescape(escaped: u8, rest: &[u8]) -> (u8, &[u8]) {
    let digit = |index: usize| char::from(*rest.get(index)?).to_digit(16);
    match escaped {
        b'x' => {
            digit(0).zip(digit(1)).map_or((b'x', rest), |(high, low)| ((high * 16 + low) as u8, &rest[2..]))
        }
        b'n' => (b'\n', rest),
        b'r' => (b'\r', rest),
        b't' => (b'\t', rest),
        b'b' => (0x08, rest),
        b'a' => (0x07, rest),
        other => (other, rest),
    }
}

#[cfg(test)]
mod tests {
    use super::split_arguments;

    #[test]
    fn words_are_split_and_unquoted() {
        let words = split_arguments(br#"  set	k"a b" "\x41\xg\n\"" 'it\'s \n' "" back\slash "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"ka b", b"Axg\n\"", br"it's \n", b"", br"back\slash"]);
        assert_eq!(split_arguments(b" \r\n"), Some(vec![]));
    }

    #[test]
    fn unbalanced_quotes_are_refused() {
        for line in [r#"get "a"#, "get 'a", r#"get "a"b"#, "get 'a'b", r#"get "a\""#, r#"get "a\"#] {
            assert_eq!(split_arguments(line.as_bytes()), None, "{line}");
        }
    }
}
