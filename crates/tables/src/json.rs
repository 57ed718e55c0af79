//! A JSON tree that keeps lists of numbers compact.

use std::fmt;
use std::path::Path;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::error::{Error, Result};
use crate::format::{BYTE_ORDER_MARK, read_whole};
use crate::limits;
use crate::text::is_missing;

pub(crate) enum Node {
    /// A number, or a rectangular nest of lists of them. `null` is NaN.
    Array {
        shape: Vec<usize>,
        values: Vec<f64>,
    },
    Object(Vec<(String, Node)>),
    /// Anything else, with the reason why it is no array.
    Other(String),
}

impl Node {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = read_whole(path, limits::JSON_BYTES, "the JSON file's size in bytes")?;
        quote_nans(&mut bytes);
        serde_json::from_slice(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes)).map_err(
            |cause| {
                let text = cause.to_string();
                let reason = text.split(" at line ").next().unwrap_or_default();
                let error = Error::malformed(format!("not valid JSON: {reason}"));
                error
                    .on_line(cause.line() as u64)
                    .in_column(cause.column().saturating_sub(1))
            },
        )
    }

    pub fn entries(&self) -> &[(String, Node)] {
        match self {
            Self::Object(entries) => entries,
            _ => &[],
        }
    }

    /// The entry with one of `keys`, in any letter case.
    pub fn get(&self, keys: &[&str]) -> Option<&Node> {
        let is_wanted = |key: &str| {
            keys.iter()
                .any(|wanted| key.trim().eq_ignore_ascii_case(wanted))
        };
        self.entries()
            .iter()
            .find(|(key, _)| is_wanted(key))
            .map(|(_, node)| node)
    }

    /// The shape and values of the array called `name`.
    pub fn array(&self, name: &str) -> Result<(&[usize], &[f64])> {
        match self {
            Self::Array { shape, values } => Ok((shape, values)),
            Self::Object(_) => Err(Error::malformed(format!(
                "{name:?} is an object, not an array of numbers"
            ))),
            Self::Other(reason) => Err(Error::malformed(format!(
                "{name:?} is not an array of numbers: {reason}"
            ))),
        }
    }

    fn number(value: f64) -> Self {
        Self::Array {
            shape: Vec::new(),
            values: vec![value],
        }
    }
}

/// Python writes a bare `NaN`, which JSON lacks. It becomes `" "`, a missing value of equal length.
fn quote_nans(bytes: &mut [u8]) {
    let (mut at, mut in_string) = (0, false);
    while let Some(found) = bytes
        .get(at..)
        .and_then(|rest| memchr::memchr3(b'"', b'\\', b'N', rest))
    {
        at += found;
        match bytes[at] {
            b'"' => in_string = !in_string,
            b'\\' => at += 1,
            _ if !in_string && bytes[at..].starts_with(b"NaN") => {
                bytes[at..at + 3].copy_from_slice(b"\" \"");
                at += 2;
            }
            _ => {}
        }
        at += 1;
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Node::number(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::number(value as f64))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::number(value as f64))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::number(f64::NAN))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Other(format!("it holds {value}")))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(match text.trim().parse() {
            Ok(value) => Node::number(value),
            Err(_) if is_missing(text.trim()) => Node::number(f64::NAN),
            Err(_) => Node::Other(format!("it holds {}", crate::error::quoted(text))),
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let (mut len, mut item_shape, mut all, mut fault) = (0, None, Vec::new(), None);
        while let Some(item) = items.next_element()? {
            len += 1;
            let reason = match item {
                Node::Array { shape, values }
                    if *item_shape.get_or_insert_with(|| shape.clone()) == shape =>
                {
                    all.extend(values);
                    continue;
                }
                Node::Array { .. } => "its lists differ in length".to_owned(),
                Node::Object(_) => "it holds an object".to_owned(),
                Node::Other(reason) => reason,
            };
            fault.get_or_insert_with(|| format!("{reason}, in item {len}"));
        }
        let shape = [vec![len], item_shape.unwrap_or_default()].concat();
        Ok(fault.map_or(Node::Array { shape, values: all }, Node::Other))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Node::Object)
    }
}
