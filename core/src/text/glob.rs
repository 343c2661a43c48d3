//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` escapes, over bytes.
//!
//! Only the latest star is ever retried, so the time is at most the pattern's length times the text's.

/// Redis gives up on a pattern that has more stars than this before its end.
const MOST_STARS: usize = 1000;

/// As in `KEYS` and `SCAN`, the only patterns that match empty text are `*` and the empty one.
pub fn glob_matches(pattern: &[u8], text: &[u8]) -> bool {
    matches(pattern, text, false)
}

/// [`glob_matches`] for many texts, most of which the pattern's plain start may rule out.
#[inline]
pub fn glob_matcher(pattern: &[u8]) -> impl Fn(&[u8]) -> bool {
    let literal = &pattern[..pattern.iter().take_while(|byte| !b"*?[\\".contains(byte)).count()];
    move |text| {
        text.iter().zip(literal).all(|(byte, wanted)| byte == wanted)
            && (pattern == b"*" || glob_matches(pattern, text))
    }
}

/// [`glob_matches`] for a channel's name, where not even `*` matches empty text.
pub fn glob_matches_channel(pattern: &[u8], name: &[u8]) -> bool {
    if name.is_empty() { pattern.is_empty() } else { glob_matches(pattern, name) }
}

/// [`glob_matches`], with ASCII letters equal to their other case.
pub fn glob_matches_ignoring_case(pattern: &[u8], text: &[u8]) -> bool {
    matches(pattern, text, true)
}

fn matches(mut pattern: &[u8], mut text: &[u8], ignore_case: bool) -> bool {
    if text.is_empty() {
        return matches!(pattern, b"" | b"*");
    }
    let mut stars = 0;
    let mut latest_star = None;
    while let [byte, later_text @ ..] = text {
        if pattern.first() == Some(&b'*') {
            pattern = skip_stars(pattern);
            stars += 1;
            if pattern.is_empty() || stars > MOST_STARS {
                return pattern.is_empty();
            }
            latest_star = Some((pattern, text));
        } else if let Some(later_pattern) = match_one(pattern, *byte, ignore_case) {
            (pattern, text) = (later_pattern, later_text);
        } else if let Some((after_star, [_, untried @ ..])) = latest_star {
            (pattern, text) = (after_star, untried);
            latest_star = Some((pattern, text));
        } else {
            return false;
        }
    }
    skip_stars(pattern).is_empty()
}

fn skip_stars(pattern: &[u8]) -> &[u8] {
    &pattern[pattern.iter().take_while(|&&byte| byte == b'*').count()..]
}

fn fold(byte: u8, ignore_case: bool) -> u8 {
    if ignore_case { byte.to_ascii_lowercase() } else { byte }
}

/// The rest of the pattern, if its first element matches `byte`.
#[inline]
fn match_one(pattern: &[u8], byte: u8, ignore_case: bool) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte, ignore_case);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte, ignore_case),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => {
            (fold(*literal, ignore_case) == fold(byte, ignore_case), rest)
        }
    };
    matched.then_some(rest)
}

/// Whether the class holds `byte`, and what follows the class. An unclosed class runs to the pattern's end.
fn search_class(mut class: &[u8], byte: u8, ignore_case: bool) -> (bool, &[u8]) {
    // Redis compares C's signed characters, so bytes above 127 come before the others in a range.
    let rank = |byte: i8| fold(byte as u8, ignore_case) as i8;
    let mut found = false;
    loop {
        let (matched, rest) = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (*literal == byte, rest),
            [first, b'-', last, rest @ ..] => {
                let (first, last) = (*first as i8, *last as i8);
                ((rank(first.min(last))..=rank(first.max(last))).contains(&rank(byte as i8)), rest)
            }
            [literal, rest @ ..] => (fold(*literal, ignore_case) == fold(byte, ignore_case), rest),
        };
        found |= matched;
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::{glob_matches, glob_matches_ignoring_case};

    #[test]
    fn each_pattern_picks_the_bytes_that_it_picks_in_redis() {
        for (pattern, picked) in [
            ("?", r"-A\]_ab"),
            ("[", ""),
            ("[a", "a"),
            ("[]a]", ""),
            ("[^]", r"-A\]_ab"),
            ("[^a-b]", r"-A\]_"),
            ("[a-]", "]_a"),
            ("[a-", "-a"),
            ("[b-a]", "ab"),
            (r"[\]]", "]"),
            (r"[a\-b]", "-ab"),
            (r"\", r"\"),
            (r"\a**", "a"),
        ] {
            let all = r"-A\]_ab".chars();
            let found: String = all.filter(|&one| glob_matches(pattern.as_bytes(), &[one as u8])).collect();
            assert_eq!(found, picked, "{pattern}");
        }
    }

    #[test]
    fn stars_match_any_run() {
        assert!(glob_matches(b"a*b*c", b"abxbbcxc"));
        assert!(!glob_matches(b"a*b*c", b"abxbbcx"));
        assert!(glob_matches(b"*", b""));
        assert!(!glob_matches(b"**", b""));
    }

    #[test]
    fn case_matters_unless_ignored() {
        assert!(!glob_matches(b"Max[K-N]*", b"maxmemory"));
        assert!(glob_matches_ignoring_case(b"Max[K-N]*", b"maxmemory"));
    }

    #[test]
    fn patterns_made_to_backtrack_finish() {
        assert!(!glob_matches(&[&b"a*".repeat(200)[..], b"b"].concat(), &[b'a'; 1000]));
        assert!(glob_matches(&b"*?".repeat(1000), &[b'a'; 2000]));
        assert!(!glob_matches(&b"*?".repeat(1001), &[b'a'; 2000]));
    }
}
