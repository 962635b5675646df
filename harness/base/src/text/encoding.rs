//! Decoding a text file, and editing it without disturbing the bytes around the edit.

use std::borrow::Cow;
use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Encoding {
    Utf8,
    Utf16 { big_endian: bool },
}

/// A file's text beside the bytes that it came from.
///
/// Each undecodable byte or code unit becomes one `?`, so offsets still map back to the file.
#[derive(Debug)]
pub struct Decoded<'a> {
    pub text: Cow<'a, str>,
    /// The offset in `text` of the first stand-in for undecodable input.
    pub first_invalid: Option<usize>,
    bytes: &'a [u8],
    encoding: Encoding,
    bom_length: usize,
}

impl<'a> Decoded<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let (encoding, bom_length) = match bytes {
            [0xef, 0xbb, 0xbf, ..] => (Encoding::Utf8, 3),
            [0xff, 0xfe, ..] => (Encoding::Utf16 { big_endian: false }, 2),
            [0xfe, 0xff, ..] => (Encoding::Utf16 { big_endian: true }, 2),
            [1..=0x7f, 0, 1..=0x7f, 0, ..] => (Encoding::Utf16 { big_endian: false }, 0),
            [0, 1..=0x7f, 0, 1..=0x7f, ..] => (Encoding::Utf16 { big_endian: true }, 0),
            _ => (Encoding::Utf8, 0),
        };
        let (text, first_invalid) = match encoding {
            Encoding::Utf8 => decode_utf8(&bytes[bom_length..]),
            Encoding::Utf16 { big_endian } => decode_utf16(&bytes[bom_length..], big_endian),
        };
        Self { text, first_invalid, bytes, encoding, bom_length }
    }

    /// The file's bytes with each range of `text` replaced. Ranges are ascending and disjoint.
    pub fn spliced<'e>(&self, edits: impl IntoIterator<Item = (Range<usize>, &'e str)>) -> Vec<u8> {
        let mut output = self.bytes[..self.bom_length].to_vec();
        let (mut text_offset, mut byte_offset) = (0, self.bom_length);
        for (range, replacement) in edits {
            let kept = self.encoded_length(&self.text[text_offset..range.start]);
            output.extend_from_slice(&self.bytes[byte_offset..byte_offset + kept]);
            match self.encoding {
                Encoding::Utf8 => output.extend_from_slice(replacement.as_bytes()),
                Encoding::Utf16 { big_endian } => {
                    let encode = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                    output.extend(replacement.encode_utf16().flat_map(encode));
                }
            }
            byte_offset += kept + self.encoded_length(&self.text[range.clone()]);
            text_offset = range.end;
        }
        output.extend_from_slice(&self.bytes[byte_offset..]);
        output
    }

    fn encoded_length(&self, text: &str) -> usize {
        match self.encoding {
            Encoding::Utf8 => text.len(),
            Encoding::Utf16 { .. } => 2 * text.encode_utf16().count(),
        }
    }
}

fn decode_utf8(bytes: &[u8]) -> (Cow<'_, str>, Option<usize>) {
    let error = match std::str::from_utf8(bytes) {
        Ok(text) => return (Cow::Borrowed(text), None),
        Err(error) => error,
    };
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    (Cow::Owned(text), Some(error.valid_up_to()))
}

fn decode_utf16(bytes: &[u8], big_endian: bool) -> (Cow<'static, str>, Option<usize>) {
    let decode = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
    let (pairs, _odd_byte) = bytes.as_chunks::<2>();
    let mut text = String::with_capacity(pairs.len());
    let mut first_invalid = None;
    for character in char::decode_utf16(pairs.iter().copied().map(decode)) {
        if character.is_err() {
            first_invalid.get_or_insert(text.len());
        }
        text.push(character.unwrap_or('?'));
    }
    (Cow::Owned(text), first_invalid)
}
