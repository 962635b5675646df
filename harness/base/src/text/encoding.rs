//! A file's bytes as text: UTF-8, or UTF-16 after a byte order mark.

use std::borrow::Cow;

#[derive(Debug)]
pub struct Decoded<'a> {
    /// Without the byte order mark.
    pub text: Cow<'a, str>,
    /// The offset in `text` of the first stand-in for undecodable input.
    pub first_invalid: Option<usize>,
    /// What comes before `text` in the file, if the rest is `text` as it is.
    pub utf8_prefix: Option<&'a [u8]>,
}

impl<'a> Decoded<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let (text, encoding, has_errors) = encoding_rs::UTF_8.decode(bytes);
        let first_invalid = if has_errors { text.find(char::REPLACEMENT_CHARACTER) } else { None };
        let is_utf8 = encoding == encoding_rs::UTF_8 && !has_errors;
        Self {
            utf8_prefix: is_utf8.then(|| &bytes[..bytes.len() - text.len()]),
            text,
            first_invalid,
        }
    }
}
