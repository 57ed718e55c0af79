//! The encodings that spreadsheets save text in.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use crate::error::Result;
use crate::format::utf8;

pub type Input = Box<dyn Read + Send + Sync>;

/// What the bytes from 0x80 to 0x9f stand for in Windows-1252. The others are as in Unicode.
const WINDOWS_1252: &str = "€�‚ƒ„…†‡ˆ‰Š‹Œ�Ž��‘’“”•–—˜™š›œ�žŸ";

/// A row in UTF-8, or else in Windows-1252, as Excel's plain "CSV" is.
pub fn decode(row: &[u8]) -> Result<Cow<'_, str>> {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let letter = |&byte: &u8| match byte {
        0x80..0xa0 => WINDOWS_1252.chars().nth(usize::from(byte - 0x80)),
        _ => Some(char::from(byte)),
    };
    match utf8(row) {
        Err(_) if !row.iter().any(is_binary) => Ok(row.iter().filter_map(letter).collect()),
        text => text.map(Cow::from),
    }
}

/// `input` as UTF-8 if it has the mark of UTF-16, and its number of bytes for each ASCII letter.
pub fn without_utf16(mut input: Input) -> Result<(Input, u64)> {
    let mut mark = Vec::new();
    input.by_ref().take(2).read_to_end(&mut mark)?;
    let unit = match mark[..] {
        [0xff, 0xfe] => u16::from_le_bytes,
        [0xfe, 0xff] => u16::from_be_bytes,
        _ => return Ok((Box::new(Cursor::new(mark).chain(input)), 1)),
    };
    let reader = Utf16 {
        input: BufReader::new(input),
        unit,
        decoded: Cursor::default(),
    };
    Ok((Box::new(reader), 2))
}

struct Utf16 {
    input: BufReader<Input>,
    unit: fn([u8; 2]) -> u16,
    decoded: Cursor<String>,
}

impl Read for Utf16 {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        const UNITS: usize = 4096;
        if self.decoded.fill_buf()?.is_empty() {
            let mut units = Vec::new();
            let ends_in_half_a_pair =
                |units: &[u16]| units.len() == UNITS && units[UNITS - 1] >> 10 == 0x36;
            while (units.len() < UNITS || ends_in_half_a_pair(&units))
                && !self.input.fill_buf()?.is_empty()
            {
                let mut bytes = [0; 2];
                self.input.read_exact(&mut bytes)?;
                units.push((self.unit)(bytes));
            }
            self.decoded = Cursor::new(String::from_utf16_lossy(&units));
        }
        self.decoded.read(out)
    }
}
