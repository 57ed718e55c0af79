//! The `key = value` entries of an ENVI header.

use std::path::Path;
use std::str::FromStr;

use crate::error::{Error, Result, quoted};
use crate::format::read_whole;
use crate::limits;

pub struct Header(Vec<Entry>);

struct Entry {
    key: String,
    value: String,
    line: u64,
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = read_whole(
            path,
            limits::ENVI_HEADER_BYTES,
            "the ENVI header's size in bytes",
        )?;
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        let lines = (1..).zip(
            text.trim_start_matches('\u{feff}')
                .split(['\n', '\r'])
                .map(str::trim),
        );
        let mut lines = lines.filter(|(_, text)| !text.is_empty() && !text.starts_with(';'));
        if !lines
            .next()
            .is_some_and(|(_, first)| first.starts_with("ENVI"))
        {
            return Err(Error::malformed("an ENVI header starts with the word ENVI").on_line(1));
        }
        let mut entries = Vec::new();
        while let Some((line, text)) = lines.next() {
            // A line with no `=` is a remark, unless it turns out to start with a key.
            let (key, value) = text.split_once('=').unwrap_or((text, ""));
            let mut value = value.trim_start().to_owned();
            if value.starts_with('{') {
                let (mut depth, mut piece) = (0, std::mem::take(&mut value));
                loop {
                    if let Some(end) = closing_brace(&piece, &mut depth) {
                        break value += &piece[..=end];
                    }
                    let unclosed =
                        || Error::malformed("a brace is opened and never closed").on_line(line);
                    value = value + &piece + " ";
                    piece = lines.next().ok_or_else(unclosed)?.1.to_owned();
                }
            }
            let key = key
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .to_lowercase();
            entries.push(Entry { key, value, line });
        }
        Ok(Self(entries))
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        let lacks_sign = |entry: &&Entry| {
            let rest = entry.key.strip_prefix(key).unwrap_or_default();
            let rest = rest.trim_start_matches([' ', ':', '{', '-']);
            entry.value.is_empty() && rest.starts_with(char::is_numeric)
        };
        let found = self.0.iter().rfind(|entry| entry.key == key);
        found.or_else(|| self.0.iter().find(lacks_sign))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.entry(key).map(|entry| entry.value.as_str())
    }

    /// An error about the value of `key`.
    pub fn invalid(&self, key: &str, rule: &str) -> Error {
        match self.entry(key) {
            Some(entry) if entry.key != key => {
                Error::malformed(format!("{key} needs = before its value")).on_line(entry.line)
            }
            Some(Entry { value, line, .. }) => {
                Error::malformed(format!("{key} is {}, and must be {rule}", quoted(value)))
                    .on_line(*line)
            }
            None => Error::malformed(format!("the header has no entry for \"{key}\"")),
        }
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.list(key, 1)?.and_then(|mut list| list.pop()))
    }

    pub fn size(&self, key: &str) -> Result<usize> {
        let size = self.number(key).ok().flatten().filter(|&size| size > 0);
        size.ok_or_else(|| self.invalid(key, "a whole number above 0"))
    }

    pub fn list<T: FromStr>(&self, key: &str, len: usize) -> Result<Option<Vec<T>>> {
        let parse = |value: &str| {
            let items = value
                .trim_matches(['{', '}', ' ', ';'])
                .split_terminator(',')
                .take(len + 1);
            let items: Option<Vec<T>> = items.map(|item| item.trim().parse().ok()).collect();
            items
                .filter(|items| items.len() == len)
                .ok_or_else(|| match len {
                    1 => self.invalid(key, "a number"),
                    _ => self.invalid(key, &format!("a list of {len} values")),
                })
        };
        self.text(key).map(parse).transpose()
    }
}

/// The place in `text` of the brace that brings `depth` back to zero.
fn closing_brace(text: &str, depth: &mut usize) -> Option<usize> {
    text.bytes().position(|byte| {
        *depth = *depth + usize::from(byte == b'{') - usize::from(byte == b'}');
        *depth == 0
    })
}
